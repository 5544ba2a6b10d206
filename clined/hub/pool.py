"""Admission: which sessions get a spoke, and when.

Up to a cap, each gets one at once. Beyond it workspaces take turns, and within a workspace so do
the families of sessions, so that no batch, team or schedule starves the rest. One spare spoke is
kept ready, and a few that have no work linger for a follow-up; those yield to any that waits.
"""

import asyncio
import itertools
import time
from collections.abc import Callable

from clined.core.session import Session
from clined.hub.downlink import Downlink
from clined.hub.fairness import FairQueue
from clined.protocol.launcher import Launcher

MAX_LINGERING = 2
LINGER_SECONDS = 60.0
_REFILL_SECONDS = 0.02  # lets the run that took the spare make its first request undisturbed
_LAUNCH_SECONDS = 3.0  # after which a launch is presumed lost with its fork server


class Pool:
    def __init__(
        self,
        launcher: Launcher,
        capacity: int,
        *,
        keep_spare: bool,
        assign: Callable[[str, Downlink], None],
        release: Callable[[str], object],
    ) -> None:
        self.capacity = capacity
        self.waiting: dict[str, str] = {}  # session to provider, oldest first
        self._turns = FairQueue()
        self.seated: set[str] = set()
        self._lingering: dict[str, float] = {}
        self.starved_seconds = 0.0  # for which there has been work and room, but no spoke
        self._launcher = launcher
        self._keep_spare = keep_spare
        self._assign, self._release = assign, release
        self._spares: list[Downlink] = []
        self._launching = 0
        self._progressed = 0.0
        self._open = False

    def start(self) -> None:
        self._open = True
        self._admit()

    def close(self) -> None:
        self._open = False
        while self._spares:
            self._spares.pop().dismiss()

    def request(self, session: Session, provider: str) -> None:
        if session.id not in self.waiting:
            self.waiting[session.id] = provider
            family = session.parent_id or session.schedule_id or ""
            self._turns.add(session.id, session.spec.workspace, family)
            self._admit()

    def working(self, session_id: str) -> None:
        self.seated.add(session_id)
        self._lingering.pop(session_id, None)

    def resting(self, session_id: str) -> None:
        if session_id not in self._lingering:
            self._lingering[session_id] = time.monotonic()
            self._admit()

    def leave(self, session_id: str) -> None:
        """The session has no spoke any more, and wants none."""
        self.waiting.pop(session_id, None)
        self._turns.discard(session_id)
        self._lingering.pop(session_id, None)
        if session_id in self.seated:
            self.seated.remove(session_id)
            asyncio.get_running_loop().call_soon(self._admit)

    def arrived(self, spoke: Downlink) -> None:
        self._launching, self._progressed = max(self._launching - 1, 0), time.monotonic()
        if spoke.outdated or not self._open or (self._spares and not self.waiting):
            spoke.dismiss()
        else:
            self._spares.append(spoke)
            self._admit()

    def lost(self, spoke: Downlink) -> None:
        if spoke in self._spares:
            self._spares.remove(spoke)

    def tick(self, seconds: float) -> None:
        starved = self.waiting and len(self.seated) < self.capacity
        self.starved_seconds = self.starved_seconds + seconds if starved else 0
        now = time.monotonic()
        if self._launching and self.waiting and now > self._progressed + _LAUNCH_SECONDS:
            self._launching = 0
        for session_id, since in list(self._lingering.items()):
            if now > since + LINGER_SECONDS:
                self._release(session_id)
        self._admit()

    def _admit(self) -> None:
        if not self._open:
            return
        while self._lingering and (
            len(self._lingering) > MAX_LINGERING
            or len(self.seated) + len(self.waiting) > self.capacity
        ):
            self._release(next(iter(self._lingering)))
        while self._spares and self.waiting and len(self.seated) < self.capacity:
            del self.waiting[session_id := self._turns.take()]
            self.seated.add(session_id)
            self.starved_seconds = 0
            self._assign(session_id, self._spares.pop())
        admissible = min(len(self.waiting), self.capacity - len(self.seated))
        admitted = itertools.islice(self.waiting.values(), self._launching, max(admissible, 0))
        for provider in admitted:
            self._launch(provider)
        if self._keep_spare and not self._spares and not self._launching:
            asyncio.get_running_loop().call_later(_REFILL_SECONDS, self._refill)

    def _refill(self) -> None:
        if self._open and not self._spares and not self._launching:
            self._launch(None)

    def _launch(self, provider: str | None) -> None:
        self._launching, self._progressed = self._launching + 1, time.monotonic()
        self._launcher.launch(provider)
