"""What a client needs to stay in a session: its settings, its recent past, and who is there."""

from typing import Annotated

import msgspec
from msgspec import Meta

from clined.core.errors import InvalidInputError
from clined.core.events.session import SessionUpdated
from clined.core.messages import Json
from clined.host.resolve import resolve_spec
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload
from clined.protocol.overview import Overview

_PREVIEW = 200


class Options(Payload):
    options: Json = {}
    environment: dict[str, str] | None = None


class Span(Payload):
    turns: Annotated[int, Meta(ge=0, le=100_000)]


@command("session.overview", need="read", payload=Options)
async def overview(call: Call, given: Options) -> Json:
    """Without a session, it is that of one which `options` would create. Nothing is changed."""
    hub = call.hub
    session = hub.sessions.peek(call.session_id) if call.named_session else None
    if session and not given.options:
        found = Overview(session.spec)
    else:  # this reads the hub's settings and disk, as starting a run would
        hub.access.check(call.peer, "write", call.named_session)
        base = session.spec if session else None
        found = Overview(resolve_spec(hub.paths, given.options, given.environment, base))
    if session:
        run = session.run
        found = Overview(
            found.spec,
            run.spec if run else None,
            run.started if run else 0,
            session.usage + session.child_usage,
            tuple(prompt.text[:_PREVIEW] for prompt in session.queue.values()),
        )
    return dict(msgspec.to_builtins(found))


@command("session.configure", need="write", payload=Options)
async def configure(call: Call, given: Options) -> None:
    """Change a session's own settings, for the prompts that it is given from now on."""
    hub = call.hub
    session = hub.sessions.open(call.session_id)
    if given.options.keys() & {"worktree", "checkout"}:
        raise InvalidInputError("only a new session can be given a worktree")
    spec = resolve_spec(hub.paths, given.options, given.environment, session.spec)
    if (spec.provider, spec.base_url) != (session.spec.provider, session.spec.base_url):
        hub.vault.discard(session.id)  # its key was for the other address
    hub.sessions.record(session.id, SessionUpdated(spec=spec))


@command("session.recent", need="read", payload=Span)
async def recent(call: Call, span: Span) -> Json:
    """Where to subscribe for the last `turns` turns; 0 if there are no more than that."""
    kinds = ("turn.ended", "message.added")
    return {"sinceSequence": call.hub.log.before_last(call.session_id, kinds, span.turns)}


@command("session.presence", need="read")
async def presence(call: Call, _: Payload) -> Json:
    """Who is attached now. It reads no session, so it is cheap enough to poll."""
    return {
        "clients": [
            {
                "clientId": peer.client_id,
                "clientType": (peer.registration or {}).get("clientType"),
                "role": place.role,
            }
            for peer in call.hub.peers
            if (place := peer.attached.get(call.session_id))
        ]
    }
