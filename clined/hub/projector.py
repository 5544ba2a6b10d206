"""Keeps the projections up to date on a thread of their own, and answers queries from them."""

import asyncio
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
_MID_RUN = (runs.TurnStarted, runs.ModelReplied, runs.ToolStarted, runs.ToolFinished)
_EVERY_TURNS = 64


class Projector:
    def __init__(self, paths: Paths, tasks: Tasks) -> None:
        self._paths = paths
        self._tasks = tasks
        self._thread = ThreadPoolExecutor(1, "projector")
        self._projections: Projections | None = None
        self._scheduled = False

    async def query(self, read: Callable[[Projections], T]) -> T:
        """Each projection catches up with the log before it answers."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, read)

    def committed(self, records: list[Record]) -> None:
        if not self._scheduled and any(map(_worth_projecting, records)):
            self._scheduled = True
            self._tasks.spawn(self._update_soon())

    async def close(self) -> None:
        await self._update()
        if self._projections:
            await self.query(Projections.close)
        self._thread.shutdown()

    async def _update_soon(self) -> None:
        await asyncio.sleep(_DELAY_SECONDS)
        self._scheduled = False
        await self._update()

    async def _update(self) -> None:
        try:
            await self.query(Projections.catch_up)
        except StoreError as error:
            log.warning("projections are behind", error=str(error))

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
