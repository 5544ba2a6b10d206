"""The table of commands.

A handler takes a `Call` and its parsed payload. The reply to one that writes is sent only after
its events are committed, and have gone out on the caller's own subscriptions.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from clined.core.errors import (
    InvalidSessionIdError,
    UnsupportedCommandError,
    UsageError,
    WrongClientError,
)
from clined.core.messages import Json
from clined.hub.access import Need
from clined.protocol.frames import Command, Payload

if TYPE_CHECKING:
    from clined.hub.hub import Hub
    from clined.hub.peer import Peer

P = TypeVar("P")


@dataclass(frozen=True)
class Call:
    hub: "Hub"
    peer: "Peer"
    request_id: str
    client_id: str
    named_session: str | None

    @property
    def session_id(self) -> str:
        if not self.named_session:
            raise InvalidSessionIdError("this command needs a sessionId")
        return self.named_session


Handler = Callable[[Call, P], Awaitable[Json | None]]


@dataclass(frozen=True)
class Entry:
    handler: Handler[Any]
    payload: Any
    need: Need


COMMANDS: dict[str, Entry] = {}


def command(
    *names: str,
    need: Need,
    payload: type[P] = Payload,  # type: ignore[assignment]
) -> Callable[[Handler[P]], Handler[P]]:
    def register(handler: Handler[P]) -> Handler[P]:
        COMMANDS.update(dict.fromkeys(names, Entry(handler, payload, need)))
        return handler

    return register


async def dispatch(peer: "Peer", envelope: Command) -> Json | None:
    hub, fields = peer.hub, envelope.payload or {}
    if (entry := COMMANDS.get(envelope.command)) is None:
        raise UnsupportedCommandError(f"this hub has no command {envelope.command[:80]!r}")
    registered = peer.registration and envelope.command != "client.register"
    if registered and envelope.client_id not in (None, peer.client_id):
        raise WrongClientError(f"this connection is registered as {peer.client_id}")
    session_id = fields.get("sessionId") or envelope.session_id
    if not isinstance(session_id, str | None) or ":" in (session_id or ""):
        raise InvalidSessionIdError("sessionId is not the id of a session")
    hub.access.check(peer, entry.need, session_id)
    try:
        payload = msgspec.convert(fields, entry.payload)
    except msgspec.ValidationError as error:
        raise UsageError(f"{envelope.command}: {error}") from None
    if entry.need == "write":
        hub.check_writable()
    client_id = peer.identity.signed(envelope.client_id or peer.client_id)
    if entry.need != "read":
        hub.access.audit(peer.identity, envelope.command, client_id, session_id)
    call = Call(hub, peer, envelope.request_id, client_id, session_id)
    result = await entry.handler(call, payload)
    if entry.need == "write":
        await hub.recorder.settled()
        for service in hub.services:
            await service.replying()
        await peer.feed.caught_up()
    return result
