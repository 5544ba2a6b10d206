"""Fires schedules: each slot once, as a session of its own.

What is due is found by comparing the wall clock with the earliest time that any schedule waits
for. No timer is set, so a suspend or a clock that jumps needs no care of its own, and an idle
schedule costs nothing.
"""

import asyncio
import math
import time
from typing import TYPE_CHECKING

from msgspec import structs, to_builtins

from clined.core import schedule as fold
from clined.core import triggers
from clined.core.errors import ClinedError, DamagedLogError, MissingKeyError
from clined.core.events import Event
from clined.core.events import schedule as ev
from clined.core.events.run import RunEnded
from clined.core.events.schedule import Execution, Schedule
from clined.core.events.session import PromptAccepted, PromptWithdrawn, SessionCreated
from clined.core.ids import new_session_id, now_ms
from clined.core.session import Session
from clined.core.spec import Secrets
from clined.host.logs import log
from clined.host.resolve import resolve_spec
from clined.host.schedules import no_stored_key
from clined.host.worktree import in_worktree
from clined.hub.schedules.book import Book
from clined.hub.service import Service
from clined.store import schedules as store

if TYPE_CHECKING:
    from clined.hub.hub import Hub

POLL_SECONDS = 2.0  # for spec files, and what other processes write
_RETRY_MS = 60_000


class Scheduler(Service):
    in_local = False

    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._visits: dict[str, int] = {}  # when each schedule next needs looking at
        self._soonest = 0.0
        self._poll_at = 0.0
        self._stirred = asyncio.Event()
        self._watchers: dict[str, asyncio.Future[None]] = {}

    @property
    def keeps_hub_up(self) -> bool:
        listening = (s.enabled and s.event for s in self.book.schedules.values())
        return bool(self._visits) or not self.at_rest or any(listening)

    @property
    def at_rest(self) -> bool:
        """Whether all that is due has been dealt with."""
        return now_ms() < self._soonest

    def load(self) -> None:
        self.book = self.hub.service(Book)
        self.book.on_change = self._visit_soon

    def start(self) -> None:
        self._stirred.set()
        self.hub.tasks.spawn(self._work())

    def tick(self) -> None:
        if not self.at_rest or time.monotonic() >= self._poll_at:
            self._stirred.set()

    def observe(self, session: Session, event: Event) -> None:
        if session.schedule_id and isinstance(event, RunEnded | PromptWithdrawn):
            progress = self.book.progress(session.schedule_id)
            if execution := progress.open.get(event.run_id):
                self._settle(execution, session)

    def trigger(self, schedule: Schedule, execution_id: str) -> None:
        """A request that is sent again queues nothing more."""
        progress = self.book.progress(schedule.schedule_id)
        if execution_id not in progress.open and execution_id not in progress.seen:
            self._record(fold.on_request(schedule, progress, execution_id, now_ms()))

    def offer(self, schedule: Schedule, occurrence: triggers.Occurrence) -> Execution | str:
        """The execution that an event leads to, or why there is none."""
        progress = self.book.progress(schedule.schedule_id)
        queued = triggers.on_event(schedule, progress, occurrence, now_ms())
        if isinstance(queued, str):
            return queued
        self._record(queued)
        return queued.execution

    async def next_change(self, execution_id: str) -> None:
        future = self._watchers.setdefault(execution_id, self.hub.loop.create_future())
        await asyncio.shield(future)

    def _visit_soon(self, schedule_id: str) -> None:
        self._visits[schedule_id] = self._soonest = 0
        self._stirred.set()

    async def _work(self) -> None:
        while await self._stirred.wait():
            self._stirred.clear()
            try:
                await self._round()
            except DamagedLogError as error:
                # The event that cannot be read may be the one that deleted a schedule.
                log.error("no schedule will fire", error=str(error))
                self._visits, self._soonest = {}, math.inf
                return
            except Exception:
                log.exception("the scheduler failed")

    async def _round(self) -> None:
        if time.monotonic() >= self._poll_at:
            self._poll_at = time.monotonic() + POLL_SECONDS
            await self.book.refresh(asked=False)
        if self.at_rest:
            return
        self.book.catch_up()
        now = now_ms()
        for schedule_id in [name for name, due in self._visits.items() if due <= now]:
            # No slot is taken that cannot be run, and an event's data is read from the log.
            while self.hub.recorder.holds(store.stream_of(schedule_id)):
                await self.hub.recorder.settled()
            if self.hub.draining or self.hub.recorder.trouble:
                return
            try:
                wanted = self._visit(schedule_id, now_ms())
            except Exception:
                log.exception("a schedule cannot be fired", schedule_id=schedule_id)
                wanted = now + _RETRY_MS
            if wanted is None:
                self._visits.pop(schedule_id, None)
            else:
                self._visits[schedule_id] = wanted
            await asyncio.sleep(0)
        self._soonest = min(self._visits.values(), default=math.inf)

    def _visit(self, schedule_id: str, now: int) -> int | None:
        """Do what is due, and say when there will be more."""
        book, progress = self.book, self.book.progress(schedule_id)
        for execution in fold.having(progress, "running"):  # it may have ended under no hub
            assert execution.session_id
            self._settle(execution, self._session(execution.session_id))
        self._advance(schedule_id, now)
        if (schedule := book.schedules.get(schedule_id)) is None:
            return None
        if (due := book.due(schedule)) and due <= now:
            self._record(fold.at_slot(schedule, progress, due, now))
            self._advance(schedule_id, now)
        held = (execution.not_before for execution in fold.having(progress, "pending"))
        times = (book.due(book.schedules[schedule_id]), *(t for t in held if t and t > now))
        return min(filter(None, times), default=None)

    def _session(self, session_id: str) -> Session:
        return self.hub.sessions.live.get(session_id) or self.hub.log.session(session_id)

    def _advance(self, schedule_id: str, now: int) -> None:
        """Start the executions that wait, as far as there is room, or drop them."""
        progress = self.book.progress(schedule_id)
        for execution in fold.having(progress, "pending"):
            schedule = self.book.schedules.get(schedule_id)
            if why := fold.why_dropped(execution, schedule, self.book.restored):
                self._record(fold.ended(execution, "skipped", why, now))
            elif schedule and fold.may_start(execution, schedule, progress, now):
                try:
                    self._launch(schedule, execution, now)
                except ClinedError as error:
                    lacks_key = isinstance(error, MissingKeyError)
                    why = no_stored_key(schedule.spec) if lacks_key else str(error)
                    self._record(fold.ended(execution, "failed", why, now))

    def _launch(self, schedule: Schedule, execution: Execution, now: int) -> None:
        hub, session_id = self.hub, new_session_id()
        # Giving its policy again adds what clined.toml has come to deny since.
        policy = {"command_permissions": to_builtins(schedule.spec.command_permissions)}
        spec = resolve_spec(hub.paths, policy, None, schedule.spec)
        spec = in_worktree(spec, hub.paths, session_id) if spec.worktree else spec
        text = schedule.prompt
        if execution.cause == "event":
            text += f"\n\n{store.queued_data(hub.log, execution)}"
        prompt = PromptAccepted(execution.execution_id, text)
        secrets = hub.runs.check(Session(id=session_id, spec=spec), prompt, Secrets())
        metadata = {"source": "schedule", "title": schedule.name, "executionId": prompt.run_id}
        created = SessionCreated(spec, metadata=metadata, schedule_id=schedule.schedule_id)
        session = hub.sessions.create(session_id, created)
        running = structs.replace(
            execution, status="running", session_id=session_id, started_at=now
        )
        self._record(ev.ExecutionStarted(running))
        hub.runs.accept(session, prompt, secrets)

    def _settle(self, execution: Execution, session: Session) -> None:
        if end := fold.outcome(execution, session, now_ms()):
            self._record(end)

    def _record(self, event: fold.ExecutionEvent) -> None:
        book, execution = self.book, event.execution
        book.record(event)
        self._visit_soon(execution.schedule_id)
        if watcher := self._watchers.pop(execution.execution_id, None):
            watcher.set_result(None)
        if execution.status == "failed":
            log.warning("a scheduled run failed", schedule_id=execution.schedule_id)
            book.catch_up()
            schedule = book.schedules.get(execution.schedule_id)
            progress = book.progress(execution.schedule_id)
            if paused := schedule and fold.paused_by_failures(schedule, progress):
                book.save(paused, gave_up=True)
