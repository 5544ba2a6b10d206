"""Tells people about runs, at least once.

Each target follows the log by a cursor that is itself in the log, and sends from a thread of its
own. So a restart loses nothing, and a target that is down holds up only itself.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from clined.core import notices
from clined.core.errors import ClinedError, ConfigError, DamagedLogError
from clined.core.events import Record
from clined.core.events import log as log_events
from clined.core.events.run import ApprovalRequested
from clined.core.events.schedule import ExecutionEnded, ScheduleSaved, TargetAdvanced
from clined.core.ids import now_ms
from clined.core.notices import Notice
from clined.core.session import Session
from clined.host import notify
from clined.host.logs import log
from clined.hub.schedules.book import Book
from clined.hub.service import Service
from clined.store.schedules import newest_first, next_of_kinds

if TYPE_CHECKING:
    from clined.hub.hub import Hub

_PREFIX = "notify:"
_POLL_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 300
_GIVE_UP_MS = 24 * 3600 * 1000  # a message that a service will never take must not block the rest
_NOTE_EVERY = 64  # steps of a cursor that sent nothing


class Notifier(Service):
    in_local = False

    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._couriers: dict[str, _Courier] = {}
        self._settings_stamp: int | None = None
        self._poll_at = 0.0

    @property
    def keeps_hub_up(self) -> bool:
        return any(courier.sending for courier in self._couriers.values())

    def load(self) -> None:
        self.tick()

    def tick(self) -> None:
        if time.monotonic() >= self._poll_at and not self.hub.stop_requested.done():
            self._poll_at = time.monotonic() + _POLL_SECONDS
            config = self.hub.paths.config
            stamp = config.stat().st_mtime_ns if config.exists() else 0
            if stamp != self._settings_stamp:
                self._settings_stamp = stamp
                self._configure()

    async def stop(self) -> None:
        for courier in self._couriers.values():
            courier.stop()

    def _configure(self) -> None:
        hub = self.hub
        try:
            targets = notify.read_targets(hub.paths)
            cursors = {
                stream.removeprefix(_PREFIX): event.sequence
                for stream in hub.log.streams(_PREFIX)
                if isinstance(event := next(newest_first(hub.log, stream)).event, TargetAdvanced)
            }
        except (ConfigError, DamagedLogError) as error:
            log.error("cannot set up notifications", error=str(error))
            return
        for name in (cursors.keys() | self._couriers.keys()) - targets.keys():
            if courier := self._couriers.pop(name, None):
                courier.stop()
            if courier or cursors[name] is not None:
                hub.record(_PREFIX + name, TargetAdvanced(None))
        for name, target in targets.items():
            if name not in self._couriers:
                self._couriers[name] = _Courier(hub, name, target, cursors.get(name))
            self._couriers[name].target = target


class _Courier:
    def __init__(self, hub: "Hub", name: str, target: notify.Target, cursor: int | None) -> None:
        """A new target is told nothing of the past, and none is told of a restored past."""
        self.target = target
        self.sending = False
        self._hub = hub
        self._name = name
        restored = hub.log.last(log_events.STREAM, "log.restored")
        self._cursor = hub.log.head() if cursor is None else max(cursor, restored)
        self._unnoted = 0
        if cursor is None:
            self._note()
        self._thread = ThreadPoolExecutor(1, f"notify-{name}")
        self._task = hub.tasks.spawn(self._follow())

    def stop(self) -> None:
        self._task.cancel()
        self._thread.shutdown(wait=False)
        if self._unnoted:
            self._note()

    def _note(self) -> None:
        self._unnoted = 0
        self._hub.record(_PREFIX + self._name, TargetAdvanced(self._cursor))

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)  # no commit here tells of a local run's events
            head = self._hub.log.head()
            try:
                while self._cursor < head:
                    await self._step(head)
            except Exception:
                log.exception("notifying failed", target=self._name)
                await asyncio.sleep(_MAX_BACKOFF_SECONDS)

    async def _step(self, head: int) -> None:
        hub, cursor = self._hub, self._cursor
        found = await hub.projector.query(
            lambda p: next_of_kinds(p.log, notices.NOTABLE, cursor, head)
        )
        sent = False
        try:
            if record := hub.log.get(found) if found else None:
                sent = await self._deliver(record)
        except DamagedLogError as error:
            log.error("a notification is left out", target=self._name, error=str(error))
        finally:
            self.sending = False
        self._cursor, self._unnoted = found or head, self._unnoted + 1
        if sent or self._unnoted >= _NOTE_EVERY:
            self._note()

    async def _deliver(self, record: Record) -> bool:
        began, delay = now_ms(), 1
        while notice := await self._notice(record):
            self.sending = True
            try:
                await self._hub.loop.run_in_executor(self._thread, notify.send, self.target, notice)
            except ClinedError as error:
                log.warning("a notification failed", target=self._name, error=str(error))
            else:
                return True
            if now_ms() - began > _GIVE_UP_MS:
                log.error("a notification is given up", target=self._name, title=notice.title)
                return True
            await asyncio.sleep(delay)
            delay = min(delay * 2, _MAX_BACKOFF_SECONDS)
        return False

    async def _notice(self, record: Record) -> Notice | None:
        """What this target is to be told of the event, as things stand."""
        book, event = self._hub.service(Book), record.event
        book.catch_up()
        if isinstance(event, ScheduleSaved | ExecutionEnded):
            about = event.schedule if isinstance(event, ScheduleSaved) else event.execution
            schedule = book.schedules.get(about.schedule_id)
            notice = notices.of_schedule(event, schedule) if schedule else None
            scheduled = True
        else:
            root = session = await self._session(record.stream)
            while root.parent_id and isinstance(event, ApprovalRequested):
                root = await self._session(root.parent_id)
            schedule, scheduled = book.schedules.get(root.schedule_id or ""), bool(root.schedule_id)
            notice = notices.of_session(event, session, root.title)
        named = schedule is not None and self._name in schedule.notify
        wanted = {"all": True, "scheduled": scheduled, "named": False}[self.target.runs] or named
        return notice if notice and wanted and notice.kind in self.target.on else None

    async def _session(self, session_id: str) -> Session:
        live = self._hub.sessions.live.get(session_id)
        return live or await self._hub.projector.query(lambda p: p.log.session(session_id))
