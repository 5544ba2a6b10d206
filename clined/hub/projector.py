"""Keeps the projections up to date on a thread of their own, and answers queries from them."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import apsw

from clined.core.errors import StoreError
from clined.core.events import Record
from clined.core.events import run as runs
from clined.host.logs import log
from clined.host.paths import Paths
from clined.hub.tasks import Tasks
from clined.store.projections import Projections

T = TypeVar("T")

_DELAY_SECONDS = 0.25  # lets a burst of runs share one update
_RETRY_SECONDS = 1.0
_LEISURE_SECONDS = 5.0  # after which the projections that no run needs are updated too
_MID_RUN = (runs.TurnStarted, runs.ModelReplied, runs.ToolStarted, runs.ToolFinished)
_EVERY_TURNS = 64


class Projector:
    def __init__(self, paths: Paths, tasks: Tasks) -> None:
        self._paths = paths
        self._tasks = tasks
        self._thread = ThreadPoolExecutor(1, "projector")
        self._projections: Projections | None = None
        self._scheduled = self._leisure_scheduled = self._failing = self._closed = False
        self._schedule(_DELAY_SECONDS)  # for what an earlier hub left undone

    async def query(self, read: Callable[[Projections], T]) -> T:
        """Each projection catches up with the log before it answers."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, read)

    def committed(self, records: list[Record]) -> None:
        if not self._scheduled and any(map(_worth_projecting, records)):
            self._schedule(_DELAY_SECONDS)

    async def update(self) -> bool:
        """False if some of the work must wait, for a reader or for room. It is tried again."""
        try:
            done, self._failing = await self.query(Projections.catch_up), False
        except StoreError as error:
            if not self._failing:
                log.warning("projections are behind", error=str(error))
            done, self._failing = False, True
        if not done:
            self._schedule(_RETRY_SECONDS)
        return done

    async def close(self) -> None:
        self._closed = True
        await self.update()
        if self._projections:
            await self.query(Projections.close)
        self._thread.shutdown()

    def _schedule(self, delay: float) -> None:
        if not self._scheduled and not self._closed:
            self._scheduled = True
            self._tasks.spawn(self._update_after(delay))

    async def _update_after(self, delay: float) -> None:
        await asyncio.sleep(delay)
        self._scheduled = False
        if await self.update() and not self._leisure_scheduled:
            self._leisure_scheduled = True
            try:
                await asyncio.sleep(_LEISURE_SECONDS)
                with contextlib.suppress(StoreError):  # the query that needs them reports it
                    while await self.query(Projections.step):
                        pass  # other queries get their turn between steps
            finally:
                self._leisure_scheduled = False

    def _run(self, read: Callable[[Projections], T]) -> T:
        try:
            self._projections = self._projections or Projections(self._paths.data)
            return read(self._projections)
        except (apsw.Error, OSError) as error:
            raise StoreError(
                f"cannot update the files in {self._paths.sessions}: {error}"
            ) from error


def _worth_projecting(record: Record) -> bool:
    event = record.event
    if isinstance(event, runs.TurnEnded):
        return event.turn % _EVERY_TURNS == 0
    return not event.transient and not isinstance(event, _MID_RUN)
