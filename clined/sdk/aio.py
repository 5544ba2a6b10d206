"""The SDK for asyncio: each call runs its blocking twin on a thread of its own.

A pool would not do: a few long runs would fill it, and leave no thread to abort them.
Listeners and async callbacks run on the application's loop.
"""

import asyncio
import functools
import inspect
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from clined.core.events import Record
from clined.sdk.agent import Agent
from clined.sdk.callbacks import Listener
from clined.sdk.core import ClineCore
from clined.sdk.schedules import Schedules

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


async def _on_thread(work: Callable[[], R]) -> R:
    outcome: Future[R] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _twin(
    method: Callable[Concatenate[T, P], R],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    @functools.wraps(method)
    async def call(self: Any, /, *arguments: P.args, **named: P.kwargs) -> R:
        return await _on_thread(lambda: method(self.blocking, *arguments, **named))

    return call


def _abortable(
    method: Callable[Concatenate[Agent, P], R],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    @functools.wraps(method)
    async def call(self: Any, /, *arguments: P.args, **named: P.kwargs) -> R:
        self.blocking.runner.loop = asyncio.get_running_loop()
        work = asyncio.ensure_future(_twin(method)(self, *arguments, **named))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            while not work.done():  # the run may not have begun yet
                self.blocking.abort("Cancelled.")
                await asyncio.wait([work], timeout=0.01)
            raise

    return call


def _on_loop(listener: Listener) -> Listener:
    async def tell(record: Record) -> None:
        if inspect.isawaitable(result := listener(record)):
            await result

    return tell


class AsyncSchedules:
    def __init__(self, blocking: Schedules) -> None:
        self.blocking = blocking

    create = _twin(Schedules.create)
    update = _twin(Schedules.update)
    pause = _twin(Schedules.pause)
    resume = _twin(Schedules.resume)
    get = _twin(Schedules.get)
    list = _twin(Schedules.list)
    delete = _twin(Schedules.delete)
    trigger = _twin(Schedules.trigger)
    executions = _twin(Schedules.executions)


class AsyncCore:
    """Cancelling `start` or `send` only stops the waiting: the run goes on until `abort`."""

    def __init__(self, blocking: ClineCore) -> None:
        blocking.runner.loop = asyncio.get_running_loop()
        self.blocking = blocking
        self.schedules = AsyncSchedules(blocking.schedules)

    start = _twin(ClineCore.start)
    send = _twin(ClineCore.send)
    enqueue = _twin(ClineCore.enqueue)
    list = _twin(ClineCore.list)
    get = _twin(ClineCore.get)
    read_messages = _twin(ClineCore.read_messages)
    get_accumulated_usage = _twin(ClineCore.get_accumulated_usage)
    abort = _twin(ClineCore.abort)
    stop = _twin(ClineCore.stop)
    delete = _twin(ClineCore.delete)
    dispose = _twin(ClineCore.dispose)

    async def subscribe(
        self, listener: Listener, session_id: str | None = None
    ) -> Callable[[], None]:
        return await _on_thread(lambda: self.blocking.subscribe(_on_loop(listener), session_id))


class AsyncAgent:
    """Cancelling `run` or `continue_` aborts the run."""

    def __init__(self, blocking: Agent) -> None:
        self.blocking = blocking

    run = _abortable(Agent.run)
    continue_ = _abortable(Agent.continue_)

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        return self.blocking.subscribe(_on_loop(listener))
