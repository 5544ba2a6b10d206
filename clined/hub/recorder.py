"""Appends to the log without ever blocking the event loop.

All that is appended in one turn of the loop commits together, so a cause and its consequences
are atomic as long as no `await` comes between them. What queues behind a commit shares the
next one. An appended event is never dropped: if the disk refuses it, it is tried until it fits.
"""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from pathlib import Path

import apsw

from clined.core.events import Event, Record
from clined.core.events.run import ReasoningStreamed, TextStreamed
from clined.store.database import shrink
from clined.store.log import Draft, Log

_RETRY_SECONDS = 0.25
_MAX_MERGED_CHARS = 1 << 18
_DELTA_SPACING_SECONDS = 0.005  # between commits of deltas alone, so that busy streams share them


class Recorder:
    def __init__(
        self,
        path: Path,
        on_commit: Callable[[list[Record]], None],
        on_trouble: Callable[[str | None], None],
    ) -> None:
        """`on_trouble` hears why the log cannot be written, and None when it can again."""
        self._log = Log(path)
        self.head = self._log.head()  # the last sequence that `on_commit` has been given
        self.trouble: str | None = None
        self._on_commit = on_commit
        self._on_trouble = on_trouble
        self._loop = asyncio.get_running_loop()
        self._pending: list[Draft] = []
        self._last: dict[str, Draft] = {}
        self._pending_done: asyncio.Future[None] | None = None
        self._urgent = False  # something other than a delta is pending
        self._handed_over = 0.0
        self._delay: asyncio.TimerHandle | None = None
        self._writing: set[str] = set()
        self._writing_done: asyncio.Future[None] | None = None
        self._batches: queue.SimpleQueue[list[Draft] | None] = queue.SimpleQueue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write, name="recorder", daemon=True)
        self._thread.start()

    def append(self, draft: Draft) -> None:
        last = self._last.get(draft.stream)
        if last and (merged := _merged(last.event, draft.event)):
            last.event, last.frame = merged, draft.frame
            return
        self._pending.append(draft)
        self._last[draft.stream] = draft
        if self._pending_done is None or not (self._urgent or draft.event.transient):
            self._pending_done = self._pending_done or self._loop.create_future()
            self._urgent = not draft.event.transient
            self._loop.call_soon(self._hand_over)

    def holds(self, stream: str) -> bool:
        """Whether some of the stream's events are not committed yet."""
        return stream in self._last or stream in self._writing

    async def settled(self) -> None:
        """Wait until all that has been appended is committed."""
        if done := self._pending_done or self._writing_done:
            await asyncio.shield(done)

    async def close(self) -> None:
        while (done := self._pending_done or self._writing_done) and not self.trouble:
            await asyncio.wait([done], timeout=_RETRY_SECONDS)
        self._closing.set()
        self._batches.put(None)
        await asyncio.to_thread(self._thread.join)

    def _hand_over(self) -> None:
        if not self._pending or self._writing_done:
            return
        if self._delay:
            self._delay.cancel()
        early = self._handed_over + _DELTA_SPACING_SECONDS - time.monotonic()
        if not self._urgent and early > 0.001:  # the loop's timers are no finer
            self._delay = self._loop.call_later(early, self._hand_over)
            return
        self._batches.put(self._pending)
        self._handed_over = 0.0 if self._urgent else time.monotonic()
        self._writing, self._writing_done = set(self._last), self._pending_done
        self._pending, self._last, self._pending_done, self._urgent = [], {}, None, False

    def _committed(self, records: list[Record]) -> None:
        done, self._writing_done, self._writing = self._writing_done, None, set()
        assert done
        self.head = records[-1].sequence
        self._report(None)
        self._hand_over()
        try:
            self._on_commit(records)
        finally:
            done.set_result(None)

    def _report(self, trouble: str | None) -> None:
        if (trouble is None) != (self.trouble is None):
            self.trouble = trouble
            self._on_trouble(trouble)

    def _write(self) -> None:
        flush = True  # once, for whatever a hub that died had written but not yet flushed
        while batch := self._batches.get():
            while not self._attempt(batch, flush) and not self._closing.wait(_RETRY_SECONDS):
                pass
            flush = False
        self._log.close()

    def _attempt(self, batch: list[Draft], flush: bool) -> bool:
        try:
            records = self._log.append(batch, flush=flush)
        except Exception as error:  # if this thread died, all would wait with no word why
            self._loop.call_soon_threadsafe(self._report, _explained(error))
            shrink(self._log.db)  # the WAL may be what fills the disk
            return False
        self._loop.call_soon_threadsafe(self._committed, records)
        return True


def _explained(error: Exception) -> str:
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return f"{error}; all work waits: run `clined verify`, and restore a backup"
    until = "there is room" if isinstance(error, apsw.FullError | apsw.IOError) else "that ends"
    return f"{error}; all work waits until {until}"


def _merged(first: Event, second: Event) -> Event | None:
    if (
        not isinstance(first, TextStreamed | ReasoningStreamed)
        or len(first.text) > _MAX_MERGED_CHARS
    ):
        return None
    return type(first)(first.text + second.text) if isinstance(second, type(first)) else None
