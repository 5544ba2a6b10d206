"""The hub's parts, wired together. Listening and daemon life are in `daemon`."""

import asyncio
import os
from typing import Annotated, Literal, TypeVar

from msgspec import Meta, Struct, field

from clined.core import endings
from clined.core.errors import ClinedError, DrainingError, SessionLockedError, StoreFullError
from clined.core.events import Event, Record
from clined.core.events.run import Ending
from clined.core.ids import new_id, now_ms
from clined.host.logs import log
from clined.host.paths import Paths
from clined.host.settings import read_table
from clined.hub.access import Access
from clined.hub.feed import Feeds, notice
from clined.hub.peer import Peer
from clined.hub.projector import Projector
from clined.hub.recorder import Recorder
from clined.hub.runs import Runs
from clined.hub.service import Service
from clined.hub.sessions import Sessions
from clined.hub.supervisor import Supervisor
from clined.hub.tasks import Tasks
from clined.hub.vault import Vault
from clined.protocol.launcher import Launcher
from clined.store.log import Draft, Log

S = TypeVar("S", bound=Service)

# What becomes of open runs: they go on at the next start, end, or never notice.
StopMode = Literal["pause", "abort", "handover"]

TICK_SECONDS = 0.25
_MEMORY_PER_SPOKE = 256 << 20


def _default_capacity() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(max(memory // _MEMORY_PER_SPOKE, 4), 128)


class HubSettings(Struct, forbid_unknown_fields=True):
    """The [hub] table of clined.toml."""

    max_spokes: Annotated[int, Meta(ge=1)] = field(default_factory=_default_capacity)
    spoke_timeout: Annotated[float, Meta(ge=3)] = 30


class Hub:
    def __init__(
        self, paths: Paths, launcher: Launcher, services: list[type[Service]], *, local: bool
    ) -> None:
        """A `local` hub lives inside one client, and touches only that client's sessions."""
        self.id = new_id("hub")
        self.started = now_ms()
        self.paths = paths
        self.launcher = launcher
        self.local = local
        self.loop = asyncio.get_running_loop()
        self.settings = read_table(paths, "hub", HubSettings)
        self.draining = False
        self.stop_requested: asyncio.Future[StopMode] = self.loop.create_future()
        self.peers: set[Peer] = set()

        self.tasks = Tasks()
        self.log = Log(paths.log)  # for reading only
        self.recorder = Recorder(paths.log, self._committed, self._troubled)
        self.sessions = Sessions(self.log, self.recorder, local=local)
        self.feeds = Feeds(self.log)
        self.projector = Projector(paths, self.tasks)
        self.vault = Vault(paths)
        self.access = Access(self)
        self.runs = Runs(self)
        self.supervisor = Supervisor(self)
        self.services = [service(self) for service in services if service.in_local or not local]

        self.sessions.observers += [service.observe for service in self.services]
        self.sessions.observers += [
            self.runs.observe,
            lambda session, _: self.supervisor.reconcile(session),
        ]
        self.sessions.on_open += [self.supervisor.opened, self.runs.observe]
        self.sessions.on_open += [service.opened for service in self.services]
        self._on_commit = [self.supervisor.committed, self.feeds.committed, self.runs.committed]
        self._on_commit += [self.projector.committed, *(s.committed for s in self.services)]

    def service(self, kind: type[S]) -> S:
        for service in self.services:
            if isinstance(service, kind):
                return service
        raise ClinedError("this needs a running hub: use --backend hub")

    @property
    def idle(self) -> bool:
        """Whether no run would notice if the hub went away."""
        return all(
            session.approvals and not run.deadline and not run.needs_spoke(now_ms())
            for session in self.sessions.live.values()
            if (run := session.run)
        )

    async def start(self) -> None:
        for service in self.services:
            service.load()
        if not self.local:
            await self.adopt()
        await self.supervisor.start()
        self.tasks.spawn(self._tick())
        for service in self.services:
            service.start()

    async def adopt(self) -> None:
        """Open the sessions that have work and no owner, which settles or resumes each."""
        for found in await self.projector.query(lambda projections: projections.index.active()):
            if self.local and not (
                found.run and found.run.local and found.run.needs_spoke(now_ms())
            ):
                continue
            try:
                self.sessions.open(found.id)
            except SessionLockedError:
                continue  # its local run is alive
            except ClinedError as error:
                log.error("cannot resume a session", session_id=found.id, error=str(error))

    def drain(self, draining: bool, reason: str | None) -> None:
        self.draining = draining or self.stop_requested.done()
        log.info("draining" if self.draining else "taking work", reason=reason)

    def check_admitting(self) -> None:
        if self.draining:
            raise DrainingError("the hub takes no new work: `clined hub drain --off` ends that")

    def request_stop(self, mode: StopMode) -> None:
        if not self.stop_requested.done():
            self.draining = True
            self.stop_requested.set_result(mode)

    async def stop(self, mode: StopMode) -> None:
        self.request_stop(mode)
        busy = [session for session in self.sessions.live.values() if session.run]
        if mode == "abort":
            await asyncio.gather(
                *(self.runs.abort(s.id, "The hub was stopped.", queue=True) for s in busy)
            )
        elif self.local:
            ending: Ending = endings.interrupted("the process that ran it ended")
            working = [s for s in busy if s.run and s.run.needs_spoke(now_ms())]
            await asyncio.gather(*(self.supervisor.end_run(session, ending) for session in working))
        for service in self.services:
            await service.stop()
        await self.supervisor.stop(keep_spokes=mode == "handover")
        await self.recorder.close()
        await asyncio.gather(*(peer.finish() for peer in self.peers))
        await self.tasks.close()
        await self.projector.close()
        self.log.close()

    def record(self, stream: str, *events: Event) -> None:
        """Append to a stream that is not a session's."""
        for event in events:
            self.recorder.append(Draft(stream, event, now_ms()))

    def check_writable(self) -> None:
        if self.recorder.trouble:
            raise StoreFullError(self._trouble_text())

    def _trouble_text(self) -> str:
        return f"cannot write to {self.paths.log}: {self.recorder.trouble}"

    def _committed(self, records: list[Record]) -> None:
        for committed in self._on_commit:
            try:
                committed(records)
            except Exception:
                log.exception("a follower of the log failed")

    def _troubled(self, trouble: str | None) -> None:
        text = self._trouble_text() if trouble else "the log can be written again, and work goes on"
        (log.error if trouble else log.info)(text)
        code = StoreFullError.code if trouble else "store_writable"
        for peer in self.peers:
            for stream in peer.feed.subscriptions or [None]:
                self.tasks.spawn(peer.send(notice(text, stream, code=code)))

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            try:
                self._housekeep()
            except Exception:
                log.exception("housekeeping failed")

    def _housekeep(self) -> None:
        self.runs.tick()
        self.supervisor.tick(TICK_SECONDS)
        for session_id in list(self.sessions.live):
            self.sessions.let_go(session_id)
        if self.feeds.following:
            self.feeds.poll()
            self.sessions.reclaim(self.feeds.following)
        for service in self.services:
            service.tick()
