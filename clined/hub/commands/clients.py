"""`client.*` and `ui.*`: who is connected, and what they tell one another."""

from typing import TYPE_CHECKING

from clined.core.errors import AlreadyRegisteredError, RegistrationError
from clined.core.events import Record
from clined.core.events.run import RunEnded
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.hub.broker import Broker
from clined.hub.commands import Call, command
from clined.hub.service import Service
from clined.protocol import frames, offers
from clined.protocol.frames import Payload

if TYPE_CHECKING:
    from clined.hub.hub import Hub
    from clined.hub.peer import Peer

_SHOWN = ("clientId", "clientType", "displayName", "metadata", "connectedAt")
_MAX_ID_CHARS = 200
_BODY_CHARS = 200


class Announcer(Service):
    """Tells subscribers of passing things, which the log does not keep and replay leaves out."""

    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._draining = False

    def announce(self, name: str, payload: Json, session_id: str | None = None) -> None:
        following = self.hub.feeds.following
        feeds = {
            subscription.feed
            for stream in {None, session_id}
            for subscription in following.get(stream, ())
            if subscription.format != "log"
        }
        if feeds:
            frame = frames.event(name, payload, time=now_ms(), session_id=session_id)
            for feed in feeds:
                feed.aside(frame)

    def departed(self, peer: "Peer") -> None:
        if peer.registration:
            self.announce("hub.client.disconnected", {"clientId": peer.client_id})

    def committed(self, records: list[Record]) -> None:
        for record in records:
            if isinstance(end := record.event, RunEnded) and end.reason == "completed":
                session = self.hub.sessions.live.get(record.stream)
                if session and not session.interactive and not session.parent_id:
                    note = {"title": session.title, "body": end.text[:_BODY_CHARS]}
                    self.announce("ui.notify", note | {"severity": "info"}, session.id)

    def tick(self) -> None:
        if self._draining != self.hub.draining:
            self._draining = self.hub.draining
            self.announce("hub.drain_changed", {"draining": self._draining})


@command("client.register", need="read", payload=Json)
async def register(call: Call, fields: Json) -> Json:
    """With the role `observer`, the connection can only read, whatever its token allows."""
    peer = call.peer
    if peer.registration:
        raise AlreadyRegisteredError(f"this connection is registered as {peer.client_id}")
    sent = peer.identity.unsigned(call.client_id)
    client_id = fields.get("clientId") or sent
    if not isinstance(client_id, str) or sent not in ("anonymous", client_id):
        raise RegistrationError("the payload and the envelope must name the same clientId")
    if len(client_id) > _MAX_ID_CHARS:
        raise RegistrationError(f"a clientId can have {_MAX_ID_CHARS} characters at most")
    if fields.get("role") == "observer":
        peer.identity = peer.identity.observing()
    offers.advertised(fields.get("capabilities"))
    peer.registration = fields | {"clientId": client_id, "connectedAt": now_ms()}
    shown = {key: value for key, value in peer.registration.items() if key in _SHOWN}
    call.hub.service(Announcer).announce("hub.client.registered", shown)
    return {"clientId": client_id}


@command("client.unregister", need="read")
async def unregister(call: Call, _: Payload) -> None:
    call.hub.service(Announcer).departed(call.peer)
    call.hub.service(Broker).left(call.peer)
    call.peer.registration = None
    call.peer.attached.clear()


@command("client.update", need="read", payload=Json)
async def update(call: Call, fields: Json) -> None:
    hub, peer = call.hub, call.peer
    if peer.registration is None:
        raise RegistrationError("send client.register first")
    offers.advertised(fields.get("capabilities"))
    peer.registration |= {key: fields[key] for key in ("metadata", "capabilities") if key in fields}
    if "capabilities" in fields:
        for session_id in filter(hub.sessions.exists, peer.attached):
            hub.service(Broker).joined(peer, session_id)


@command("client.list", need="read")
async def list_clients(call: Call, _: Payload) -> Json:
    now = now_ms()
    return {
        "clients": [
            peer.registration | {"lastSeenAt": now, "token": peer.identity.name}
            for peer in call.hub.peers
            if peer.registration
        ]
    }


@command("ui.notify", need="write", payload=Json)
async def notify(call: Call, fields: Json) -> None:
    call.hub.service(Announcer).announce("ui.notify", fields, call.named_session)


@command("ui.show_window", need="write", payload=Json)
async def show_window(call: Call, fields: Json) -> None:
    call.hub.service(Announcer).announce("ui.show_window", fields, call.named_session)
