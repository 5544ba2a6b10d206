"""Routes a spoke's requests to the clients that have the capability.

A request is sent once, to one connection, and is never replayed. Requests and answers pass by
the log: a hook's holds the transcript, and a tool's result is masked by the spoke before it is
recorded. What is on offer is in the log, so that any spoke and any later hub knows it.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clined.core.capabilities import Answer, Offer, Request
from clined.core.errors import CapabilityClientError
from clined.core.events import Event
from clined.core.events.clients import CallRouted, CapabilitiesOffered
from clined.core.events.run import RunStarted, SpokeDetached
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.core.session import Session
from clined.hub.downlink import Downlink
from clined.hub.service import Service
from clined.protocol import frames, link, offers

if TYPE_CHECKING:
    from clined.hub.hub import Hub
    from clined.hub.peer import Peer

GRACE_SECONDS = 7.0  # for a client whose connection dropped; Cline's retry at least every 5
_POLL_SECONDS = 0.05


@dataclass
class _Open:
    session_id: str | None
    request: Request
    reply: Callable[[Answer], None]
    peer: "Peer | None" = None  # once it is sent


class Broker(Service):
    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._open: dict[str, _Open] = {}
        self._detached: dict[Peer, set[str]] = {}
        self._dropped: dict[str, float] = {}  # clients that may be back, and until when
        self._regrouped = time.monotonic() + (0 if hub.local else GRACE_SECONDS)
        hub.supervisor.on_asked = self._asked

    def joined(self, peer: "Peer", session_id: str, contributed: list[Offer] | None = None) -> None:
        """Log what a client lends to a session. Without `contributed`, the earlier ones stay."""
        self._detached.get(peer, set()).discard(session_id)
        if not peer.registration or not self.hub.access.may_write(peer, session_id):
            return
        before = self.hub.sessions.open(session_id).offers.get(peer.actor, ())
        if contributed is None:
            contributed = [offer for offer in before if not offer.advertised]
        lent = (*offers.advertised(peer.registration.get("capabilities")), *contributed)
        if lent != before:
            self.hub.sessions.record(session_id, CapabilitiesOffered(peer.actor, lent))

    def left(self, peer: "Peer", session_id: str | None = None) -> None:
        """A client has gone from one session, or from all."""
        if session_id:
            self._detached.setdefault(peer, set()).add(session_id)
        self._cancel(
            lambda entry: (
                entry.peer is peer
                and session_id in (None, entry.session_id, self._root(entry.session_id))
            )
        )

    def departed(self, peer: "Peer") -> None:
        self.left(peer)
        self._detached.pop(peer, None)
        if peer.registration and peer.identity.may("write"):
            self._dropped[peer.actor] = time.monotonic() + GRACE_SECONDS

    def observe(self, session: Session, event: Event) -> None:
        if isinstance(event, SpokeDetached) and self._open:
            self._cancel(lambda entry: entry.session_id == session.id)
        elif isinstance(event, RunStarted) and session.offers:
            # What a client lent outlasts its connection, until another client starts a run.
            asker = session.runs[event.run_id].client_id
            gone = session.offers.keys() - {asker} - self._present(session.id).keys()
            if asker != "hub":
                self.hub.sessions.record(session.id, *map(CapabilitiesOffered, sorted(gone)))

    def tick(self) -> None:
        now = time.monotonic()
        self._dropped = {client: end for client, end in self._dropped.items() if end > now}

    def send(
        self,
        peer: "Peer",
        session_id: str | None,
        request: Request,
        reply: Callable[[Answer], None],
    ) -> None:
        """`reply` gets any progress, and then exactly one other answer."""
        entry = self._open[request.id] = _Open(session_id, request, reply, peer)
        self._tell(peer, "capability.requested", entry, {"payload": request.payload})

    def answer(self, peer: "Peer", request_id: str, answer: Answer) -> bool:
        """False if the request is not open."""
        if (entry := self._open.get(request_id)) is None:
            return False
        if entry.peer is not peer:
            raise CapabilityClientError("that request was sent to another client")
        if answer.status != "progress":
            del self._open[request_id]
        entry.reply(answer)
        return True

    def _asked(self, spoke: Downlink, request: Request) -> None:
        entry = self._open[request.id] = _Open(
            spoke.session_id, request, lambda answer: spoke.send(link.Answered(request.id, answer))
        )
        self.hub.tasks.spawn(self._route(spoke.session_id, entry))

    async def _route(self, session_id: str, entry: _Open) -> None:
        request = entry.request
        await self.hub.recorder.settled()
        while request.id in self._open:
            lenders, present = self._lenders(session_id, request), self._present(session_id)
            if peer := next((present[name] for name in lenders if name in present), None):
                await peer.feed.caught_up()  # it sees the call start before it is asked
                if request.id in self._open and peer is self._present(session_id).get(peer.actor):
                    self._hand_over(peer, session_id, entry)
                    return
            elif not any(map(self._expected, lenders)):
                self._open.pop(request.id).reply(Answer("absent"))
                return
            await asyncio.sleep(_POLL_SECONDS)

    def _hand_over(self, peer: "Peer", session_id: str, entry: _Open) -> None:
        request = entry.request
        if request.call_id:
            routed = CallRouted(request.call_id, request.capability, peer.actor)
            self.hub.sessions.record(session_id, routed)
        self.send(peer, session_id, request, entry.reply)

    def _lenders(self, session_id: str, request: Request) -> list[str]:
        """The clients that have offered the capability, the latest first."""
        return [
            client_id
            for client_id, lent in reversed(self.hub.sessions.open(session_id).offers.items())
            if request.client_id in (None, client_id)
            and (request.capability, request.command) in {(o.capability, o.command) for o in lent}
        ]

    def _present(self, session_id: str) -> dict[str, "Peer"]:
        return {
            peer.actor: peer
            for peer in sorted(self.hub.peers, key=lambda peer: peer.since)
            if peer.registration
            and peer.connected
            and self._root(session_id) not in self._detached.get(peer, ())
            and self.hub.access.may_write(peer, session_id)
        }

    def _root(self, session_id: str | None) -> str | None:
        """A child's requests go out under the session that the client lent to."""
        session = self.hub.sessions.live.get(session_id or "")
        return self._root(session.parent_id) if session and session.parent_id else session_id

    def _expected(self, client_id: str) -> bool:
        """Whether a client that is not here may only be reconnecting."""
        if any(peer.actor == client_id and peer.connected for peer in self.hub.peers):
            return False
        return time.monotonic() < self._dropped.get(client_id, self._regrouped)

    def _cancel(self, chosen: Callable[[_Open], bool]) -> None:
        for entry in list(filter(chosen, self._open.values())):
            del self._open[entry.request.id]
            entry.reply(Answer("lost"))
            if entry.peer and entry.peer.connected:
                fields = {"ok": False, "cancelled": True, "error": "The request was cancelled."}
                self._tell(entry.peer, "capability.resolved", entry, fields)

    def _tell(self, peer: "Peer", name: str, entry: _Open, fields: Json) -> None:
        payload = {"requestId": entry.request.id, "capabilityName": entry.request.capability}
        payload |= {"targetClientId": peer.client_id} | fields
        frame = frames.event(name, payload, time=now_ms(), session_id=self._root(entry.session_id))
        self.hub.tasks.spawn(peer.send(frame))
