"""A connector's process: four threads that meet only in its `State`.

    service ─▶ Door ─▶ inbox ─▶ Desk ─▶ hub ─▶ Relay ─▶ outbox ─▶ Sender ─▶ service

If one of them fails, the process ends, and the next one goes on from what is on disk.
"""

import functools
import logging
import math
import queue
import signal
import threading
import traceback
from collections.abc import Callable, Collection

from msgspec import structs

from clined.connectors.adapter import Adapter, Incoming, Report, patiently
from clined.connectors.desk import Desk, Runs, command_in
from clined.connectors.relay import Relay
from clined.connectors.schedules import Schedules
from clined.connectors.sender import Sender
from clined.connectors.state import State
from clined.core.errors import ChatError, ClinedError
from clined.core.masking import Masker
from clined.host.paths import Paths
from clined.sdk.client import Client

_LAST_POST_SECONDS = 20


class Door:
    """Lets in the users who are listed. Others get no reply, and nothing of theirs is kept."""

    def __init__(
        self, state: State, allowed: Collection[str], masker: Masker, report: Report
    ) -> None:
        self._state, self._allowed, self._masker = state, allowed, masker
        self._report_once = functools.lru_cache(1000)(report)
        self.recent_threads = state.recent_threads
        self.mark, self.set_mark = state.mark, state.set_mark

    def take(self, incoming: Incoming) -> bool:
        allowed = incoming.user in self._allowed
        if not (incoming.addressed or self._state.knows(incoming.thread)):
            return allowed
        if allowed:
            text = self._masker.mask(incoming.text.strip())
            may_answer = incoming.kind == "text" and bool(text) and not command_in(text)
            self._state.receive(structs.replace(incoming, text=text), may_answer=may_answer)
        else:
            self._report_once(f"ignored user {incoming.user}: list them with --allowed-user-id")
        return allowed


class _Libraries(logging.Handler):
    """What the services' libraries log may hold a token, so it takes the way that masks them."""

    def __init__(self, report: Report) -> None:
        super().__init__(logging.WARNING)
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        self._report(record.getMessage())


class Bridge:
    def __init__(
        self, adapter: Adapter, masker: Masker, allowed: Collection[str], report: Report
    ) -> None:
        """`report` must mask the tokens."""
        self._adapter, self._masker, self._allowed, self._report = adapter, masker, allowed, report
        self._ended: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def serve(self, paths: Paths, connect: Callable[[], Client], runs: Runs) -> None:
        """Until SIGINT or SIGTERM. Runs go on without it."""
        logging.getLogger().addHandler(_Libraries(self._report))
        try:
            self._serve(paths, connect, runs)
        except ClinedError as error:
            error.args = (self._masker.mask(str(error)),)
            raise
        except Exception:
            self._report(traceback.format_exc())
            raise ChatError("the connector failed: start it again, and it goes on") from None

    def _serve(self, paths: Paths, connect: Callable[[], Client], runs: Runs) -> None:
        adapter, report = self._adapter, self._report
        bot_id, bot = patiently(adapter.identify, report)
        state = State(paths.data / "connectors" / f"{adapter.name}-{bot_id}.db")
        client = connect()
        client.patience = math.inf  # messages wait in the inbox while the hub is stopped
        fields = {"options": runs.options, "environment": runs.environment}
        schedules = Schedules(client, adapter, bot, fields)
        sender = Sender(adapter, state, report)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._ended.put(None))
        for work in (
            Relay(client, state, schedules, adapter.max_length, report).run,
            Desk(client, state, adapter, schedules, runs).run,
            sender.run,
            lambda: adapter.listen(Door(state, self._allowed, self._masker, report)),
        ):
            threading.Thread(target=self._supervise, args=(work,), daemon=True).start()
        report(f"connected to {adapter.name} as {bot}, working in {runs.options['cwd']}")
        failure = self._ended.get()
        sender.sending.acquire(timeout=_LAST_POST_SECONDS)
        if failure:
            raise failure

    def _supervise(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            self._ended.put(error)
