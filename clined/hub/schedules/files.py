"""Keeps the schedules in step with the spec files. A file with an error fires nothing."""

import asyncio
import time
from typing import TYPE_CHECKING

from clined.core import schedule as fold
from clined.core.errors import UsageError
from clined.core.events.schedule import Schedule
from clined.core.ids import now_ms
from clined.host.logs import log

if TYPE_CHECKING:
    from clined.host.spec_files import Stamp
    from clined.hub.schedules.book import Book

_SETTLE_MS = 1000  # a file this new may still be being written
_UNREAD = (0, -1)
_RETRY_SECONDS = 60  # the cause of an error may lie outside the file


class SpecFiles:
    def __init__(self, book: "Book") -> None:
        self.errors: dict[str, str] = {}
        self._book = book
        self._stamps: dict[str, Stamp] | None = None
        self._retry_at = 0.0
        self._syncing = asyncio.Lock()

    async def sync(self, *, asked: bool) -> None:
        """A client that has `asked` gets the files as they are now."""
        async with self._syncing:
            stamps = await self._scan()
            retry = bool(self.errors) and (asked or time.monotonic() > self._retry_at)
            if stamps == self._stamps and not retry:
                return
            known = {s.file: s for s in self._book.schedules.values() if s.file}
            for file in known.keys() - stamps.keys():
                self._book.delete(known[file].schedule_id)
            self.errors = {file: error for file, error in self.errors.items() if file in stamps}
            for file, stamp in sorted(stamps.items()):
                if not asked and 0 <= now_ms() - stamp[0] < _SETTLE_MS:
                    stamps[file] = _UNREAD
                elif stamp != (self._stamps or {}).get(file) or file in self.errors:
                    await self._read(file, stamp, known.get(file))
            self._stamps, self._retry_at = stamps, time.monotonic() + _RETRY_SECONDS

    async def _scan(self) -> dict[str, "Stamp"]:
        if not (folder := self._book.hub.paths.cron).is_dir():
            return {}
        from clined.host import spec_files

        return await asyncio.to_thread(spec_files.scan, folder)

    async def _read(self, file: str, stamp: "Stamp", known: Schedule | None) -> None:
        from clined.host import spec_files

        book = self._book
        try:
            new = await asyncio.to_thread(
                spec_files.read, book.hub.paths, file, stamp, known, now_ms()
            )
            if (old := book.schedules.get(new.schedule_id)) and old.file != file:
                raise UsageError(f"{file}: its `id` is also that of {old.file}")
        except UsageError as error:
            if self.errors.get(file) != str(error):
                log.warning("a spec file has an error", error=str(error))
            self.errors[file] = str(error)
            if known:
                book.delete(known.schedule_id)
            return
        self.errors.pop(file, None)
        if known and known.schedule_id != new.schedule_id:
            book.delete(known.schedule_id)
        if new is not known:
            last, progress = old or book.absent.get(new.schedule_id), book.progress(new.schedule_id)
            book.save(fold.reread(new, last, progress, absent=old is None))
