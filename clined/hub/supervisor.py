"""Gives each session that has work exactly one spoke, and logs what that spoke writes.

A session gets a new spoke only after the old one and all it started are gone, and the log says
what became of its calls. The old link is closed first, so a stale spoke's writes are dropped,
and it never hears that a barrier has been passed.
"""

import asyncio
import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from clined.core import endings, events
from clined.core.capabilities import Request
from clined.core.errors import ClinedError, MissingKeyError
from clined.core.events import Event, Record
from clined.core.events import run as ev
from clined.core.ids import now_ms
from clined.core.session import Session
from clined.host import code, processes
from clined.host.logs import log
from clined.hub.downlink import Downlink
from clined.hub.pool import Pool
from clined.protocol import link
from clined.store.log import record_from

if TYPE_CHECKING:
    from clined.hub.hub import Hub

Cause = Literal["released", "lost", "paused"]

_START_PATIENCE = 4  # times `spoke_timeout`: a cold start on a busy machine is slow
_END_TRIES, _END_RETRY_SECONDS = 10, 0.5  # the hub may be short of descriptors for a moment
_NO_SPOKE = ev.Ending(
    "interrupted",
    "No process could be started for the run: `clined hub logs` says why. Continue it with --id.",
)


class Supervisor:
    on_asked: Callable[[Downlink, Request], None]  # the broker sets it

    def __init__(self, hub: "Hub") -> None:
        self._hub = hub
        self.spokes: dict[str, Downlink] = {}
        self._expected: dict[str, float] = {}  # spokes of an earlier hub, and how long awaited
        self._clearing: dict[str, asyncio.Task[None]] = {}
        self._endings: dict[str, tuple[str, ev.Ending]] = {}
        self._stopping = False
        self.pool = Pool(
            hub.launcher,
            hub.settings.max_spokes,
            keep_spare=not hub.local,
            assign=self._assign,
            release=lambda session_id: self._clear(session_id, "released"),
        )

    async def start(self) -> None:
        await self._hub.launcher.start(self._accept)
        self.pool.start()

    async def stop(self, *, keep_spokes: bool) -> None:
        self._stopping = True
        self.pool.close()
        for session in list(self._hub.sessions.live.values()):
            if session.spoke and not (keep_spokes and _needs_spoke(session)):
                self._clear(session.id, "paused" if _needs_spoke(session) else "released")
        await asyncio.gather(*self._clearing.values())
        await self._hub.launcher.close()
        for spoke in self.spokes.values():
            spoke.close()

    def end_run(self, session: Session, ending: ev.Ending) -> asyncio.Task[None]:
        """End the open run from outside. Its tools are gone before its terminal event is logged."""
        assert session.run
        self._endings.setdefault(session.id, (session.run.id, ending))
        return self._clear(session.id, "paused")

    def release(self, session_id: str) -> asyncio.Task[None]:
        """End the session's spoke, and whatever earlier runs left in the background."""
        return self._clear(session_id, "paused")

    def opened(self, session: Session) -> None:
        """Take over from whoever had the session before."""
        run, process = session.run, session.spoke and session.spoke.process
        if run and run.local and _needs_spoke(session):
            self.end_run(session, endings.interrupted("the process that ran it ended"))
        elif process and processes.alive(process) and not self._hub.local:
            self._expected[session.id] = 0
            self.pool.working(session.id)
        elif session.spoke:
            self._clear(session.id, "lost")
        elif run:
            asyncio.get_running_loop().call_soon(self.reconcile, session)

    def reconcile(self, session: Session) -> None:
        if self._stopping or session.id in self._clearing or session.id in self._expected:
            return
        spoke, run = self.spokes.get(session.id), session.run
        if not run or not _needs_spoke(session):
            if spoke and not spoke.outdated:
                self.pool.resting(session.id)
            elif spoke:
                self._clear(session.id, "released")
        elif spoke is None:
            self.pool.request(session, run.spec.provider)
        else:
            self.pool.working(session.id)
            if spoke.run_id != run.id:
                spoke.run_id = run.id
                self._hub.tasks.spawn(self._entrust(spoke, session))

    def committed(self, records: list[Record]) -> None:
        news: dict[Downlink, list[Record]] = {}
        for record in records:
            if spoke := self.spokes.get(record.stream):
                news.setdefault(spoke, []).append(record)
        for spoke, own in news.items():
            # The last frames of the spoke before it may commit after this one is attached.
            highest = max(record.frame or 0 for record in own)
            spoke.committed = max(spoke.committed, min(highest, spoke.received))
            if not spoke.briefed:
                continue
            if others := [r for r in own if r.frame is None and not r.event.transient]:
                spoke.tell(((r.time, events.encode(r.event)) for r in others), others[-1].sequence)
            spoke.acknowledge(urgent=any(record.event.barrier for record in own))

    def tick(self, seconds: float) -> None:
        patience = self._hub.settings.spoke_timeout
        for session_id, waited in list(self._expected.items()):
            spoke = self._hub.sessions.live[session_id].spoke
            self._expected[session_id] = waited + seconds
            if waited > patience or not processes.alive(spoke.process if spoke else None):
                self._clear(session_id, "lost")
        for session_id, link_end in list(self.spokes.items()):
            link_end.silent_seconds += seconds  # counted in ticks, so a suspend is no silence
            if link_end.silent_seconds > patience and not self._hub.local:
                log.warning("spoke frozen", session_id=session_id)
                self._clear(session_id, "lost")
        if self.pool.starved_seconds > _START_PATIENCE * patience:
            log.error("no spoke starts", waiting=len(self.pool.waiting))
            for session_id in list(self.pool.waiting):
                self.end_run(self._hub.sessions.open(session_id), _NO_SPOKE)
        self.pool.tick(seconds)

    def _accept(self, connection: socket.socket) -> None:
        spoke = Downlink(self._greeted, self._written, self._lost, self.on_asked)
        self._hub.tasks.spawn(
            asyncio.get_running_loop().connect_accepted_socket(lambda: spoke, connection)
        )

    def _greeted(self, spoke: Downlink, hello: link.Hello) -> None:
        if hello.session_id is None:
            self.pool.arrived(spoke)
        elif self._stopping:
            spoke.close()
        elif (
            hello.session_id in self._expected
            and self._hub.sessions.live[hello.session_id].epoch == hello.epoch
        ):
            del self._expected[hello.session_id]
            spoke.received = spoke.committed = self._hub.log.last_frame(
                hello.session_id, hello.epoch
            )
            self._attach(spoke, hello.session_id, hello.epoch)
        else:
            spoke.dismiss()

    def _assign(self, session_id: str, spoke: Downlink) -> None:
        self._attach(spoke, session_id, self._hub.sessions.open(session_id).epoch + 1)

    def _attach(self, spoke: Downlink, session_id: str, epoch: int) -> None:
        spoke.session_id, spoke.epoch = session_id, epoch
        self.spokes[session_id] = spoke
        self._hub.sessions.record(session_id, ev.SpokeAttached(epoch, spoke.hello.process))
        self._hub.tasks.spawn(self._brief(spoke))

    async def _brief(self, spoke: Downlink) -> None:
        """Send a new spoke the session so far, or a returning one what it missed."""
        await self._hub.recorder.settled()
        head, returning = self._hub.recorder.head, bool(spoke.hello.session_id)
        if spoke.outdated:
            self._retire_if_safe(spoke)
            return
        rows = self._hub.log.rows(spoke.session_id, spoke.hello.cursor, head)
        spoke.send(link.Assigned(spoke.session_id, spoke.epoch))
        missed = (row for row in rows if not returning or record_from(row).frame is None)
        spoke.tell(((time, body) for _, _, _, _, time, *_, body in missed), head)
        spoke.briefed = True
        spoke.acknowledge(urgent=True)

    async def _entrust(self, spoke: Downlink, session: Session) -> None:
        if not (run := session.run) or spoke.outdated:
            return
        try:
            secrets = self._hub.runs.secrets_for(session, run.id, run.spec)
            await self._hub.launcher.place(session.id, spoke.hello.process, run.spec)
        except ClinedError as error:
            lost_key = isinstance(error, MissingKeyError)
            ending = endings.interrupted(str(error)) if lost_key else ev.Ending("error", str(error))
            if session.run is run and self.spokes.get(session.id) is spoke:
                self.end_run(session, ending)
        else:
            spoke.send(link.Entrusted(run.id, secrets))

    def _written(self, spoke: Downlink, frame: link.Written) -> None:
        if frame.number <= spoke.received:
            return
        batch = [events.decode(body) for body in frame.events]
        if spoke.outdated:  # it is never told to go ahead, so the call is still to be made
            batch = [event for event in batch if not isinstance(event, ev.ToolStarted)]
        spoke.received = frame.number
        self._hub.sessions.record(spoke.session_id, *batch, epoch=spoke.epoch, frame=frame.number)
        if spoke.outdated:
            self._retire_if_safe(spoke)

    def _retire_if_safe(self, spoke: Downlink) -> None:
        """Replace a spoke of another version at the first moment when no tool of its runs."""
        if self.spokes.get(spoke.session_id) is spoke:
            run = self._hub.sessions.live[spoke.session_id].run
            calls = run.calls.values() if run else ()
            if not (run and run.phase == "streaming") and all(c.state != "started" for c in calls):
                self._clear(spoke.session_id, "paused")

    def _lost(self, spoke: Downlink) -> None:
        self.pool.lost(spoke)
        if self.spokes.get(spoke.session_id) is spoke:
            self._clear(spoke.session_id, "lost")

    def _clear(self, session_id: str, cause: Cause) -> asyncio.Task[None]:
        if session_id not in self._clearing:
            self._expected.pop(session_id, None)
            self.pool.leave(session_id)
            if spoke := self.spokes.pop(session_id, None):
                spoke.dismiss(self._endings.get(session_id, (None, None))[1])
            self._clearing[session_id] = self._hub.tasks.spawn(self._cleared(session_id, cause))
        return self._clearing[session_id]

    async def _cleared(self, session_id: str, cause: Cause) -> None:
        sessions = self._hub.sessions
        try:
            if attached := sessions.open(session_id).spoke:
                run = sessions.open(session_id).run if session_id in self._endings else None
                if run and (seconds := code.parting_time(self._hub.paths, run.spec)):
                    await asyncio.sleep(seconds)
                await self._end(session_id, attached.process, dismissed=cause == "released")
        finally:
            del self._clearing[session_id]
        session = sessions.open(session_id)
        if cause == "lost" and not _needs_spoke(session):
            cause = "released"
        elif cause == "lost":
            log.warning("spoke lost", session_id=session_id)
        sessions.record(session_id, *self._settlement(session, cause))

    async def _end(self, session_id: str, process: ev.ProcessId | None, *, dismissed: bool) -> None:
        """If this raised, the spoke's calls would be left without their results."""
        for _ in range(_END_TRIES):
            try:
                return await self._hub.launcher.end(session_id, process, dismissed=dismissed)
            except OSError:
                log.exception("cannot end a spoke's processes", session_id=session_id)
                await asyncio.sleep(_END_RETRY_SECONDS)
        return None

    def _settlement(self, session: Session, cause: Cause) -> list[Event]:
        """What the log must say now that the session's spoke is gone."""
        run_id, ending = self._endings.pop(session.id, (None, None))
        settled: list[Event] = [ev.SpokeDetached(cause)] if session.spoke else []
        if (run := session.run) is None:
            return settled
        if run.id != run_id:
            ending = (
                endings.unrecoverable(run, now_ms() - session.updated) if cause == "lost" else None
            )
        return settled + (
            endings.closing(run, ending, now_ms()) if ending else endings.orphaned(run)
        )


def _needs_spoke(session: Session) -> bool:
    return session.run is not None and session.run.needs_spoke(now_ms())
