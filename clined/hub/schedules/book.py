"""The folds of all schedules, read when first needed.

A hub inside a client has this too, so that a schedule can be listed, paused or deleted without
starting a hub that would fire it. Definitions are therefore followed by a cursor.
"""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec import structs

from clined.core import schedule as fold
from clined.core.errors import ScheduleError
from clined.core.events import Event
from clined.core.events import log as log_events
from clined.core.events import schedule as ev
from clined.core.events.schedule import Progress, Schedule
from clined.core.ids import now_ms
from clined.hub.schedules.files import SpecFiles
from clined.hub.service import Service
from clined.store import schedules as store

if TYPE_CHECKING:
    from clined.hub.hub import Hub


class Book(Service):
    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self.schedules: dict[str, Schedule] = {}
        self.absent: dict[str, Schedule] = {}  # those whose files have gone, and may come back
        self.restored = 0  # when the log last was
        self.files = SpecFiles(self)
        self.on_change: Callable[[str], None] = lambda schedule_id: None
        self._cursor = 0
        self._progress: dict[str, Progress] = {}
        self._unnoted: dict[str, int] = {}

    def catch_up(self) -> None:
        log = self.hub.log
        if not self._cursor and (last := log.get(log.last(log_events.STREAM, "log.restored"))):
            self.restored = last.time
        if not self.hub.recorder.holds(store.DEFINITIONS):
            for record in log.read(store.DEFINITIONS, self._cursor):
                self._define(record.event)
                self._cursor = record.sequence

    async def refresh(self, *, asked: bool) -> None:
        """Take in what other processes and the spec files have changed."""
        self.catch_up()
        await self.files.sync(asked=asked)

    def find(self, text: str, among: list[Schedule]) -> Schedule:
        """By its id, its name, or any unique prefix or suffix of its id."""
        tests: list[Callable[[Schedule], bool]] = [
            lambda s: s.schedule_id == text,
            lambda s: s.name == text,
            lambda s: s.schedule_id.startswith(text) or s.schedule_id.endswith(text),
        ]
        for test in tests if text else ():
            if len(found := list(filter(test, among))) == 1:
                return found[0]
            if found:
                examples = ", ".join(schedule.schedule_id for schedule in found[:3])
                raise ScheduleError(f"{text!r} matches several schedules ({examples}): give one id")
        raise ScheduleError(f"no schedule matches {text[:80]!r}: `clined schedule list` lists them")

    def save(self, schedule: Schedule, *, gave_up: bool = False) -> Schedule:
        if (old := self.schedules.get(schedule.schedule_id)) != schedule:
            schedule = structs.replace(schedule, updated_at=now_ms())
            self._record_definition(ev.ScheduleSaved(schedule, old is None, gave_up))
        return schedule

    def delete(self, schedule_id: str) -> None:
        self._record_definition(ev.ScheduleDeleted(schedule_id))

    def progress(self, schedule_id: str) -> Progress:
        if schedule_id not in self._progress:
            found = store.read_progress(self.hub.log, schedule_id)
            self._progress[schedule_id], self._unnoted[schedule_id] = found
        return self._progress[schedule_id]

    def due(self, schedule: Schedule) -> int | None:
        return fold.due(schedule, self.progress(schedule.schedule_id), self.restored)

    def record(self, event: fold.ExecutionEvent) -> None:
        """Only the scheduler may: a second writer would not see what this one holds."""
        schedule_id = event.execution.schedule_id
        progress, stream = self.progress(schedule_id), store.stream_of(schedule_id)
        fold.apply(progress, event)
        self.hub.record(stream, event)
        self._unnoted[schedule_id] = (self._unnoted[schedule_id] + 1) % store.NOTE_EVERY
        if not self._unnoted[schedule_id]:
            self.hub.record(stream, ev.ProgressNoted(copy.deepcopy(progress)))

    def _record_definition(self, event: Event) -> None:
        self.hub.record(store.DEFINITIONS, event)
        self._define(event)

    def _define(self, event: Event) -> None:
        match event:
            case ev.ScheduleSaved(schedule):
                self.schedules[schedule.schedule_id] = schedule
                self.absent.pop(schedule.schedule_id, None)
                self.on_change(schedule.schedule_id)
            case ev.ScheduleDeleted(schedule_id):
                if (old := self.schedules.pop(schedule_id, None)) and old.file:
                    self.absent[schedule_id] = old
                self.on_change(schedule_id)
