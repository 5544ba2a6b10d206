"""What a client needs to stay in a session: its settings, its recent past, and who is there."""

import contextlib
from typing import Annotated

import msgspec
from msgspec import Meta

from clined.core.errors import DamagedLogError, InvalidInputError
from clined.core.events.session import PromptAccepted, SessionUpdated
from clined.core.messages import Json
from clined.core.teams.lineage import MESSENGER
from clined.host.resolve import resolve_spec
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload
from clined.protocol.overview import Overview
from clined.store.log import Log
from clined.store.projections import Projections

_PREVIEW = 200
_RECALLED_SESSIONS = 30
_RECALLED_EACH = 50
_RECALLED_CHARS = 10_000  # a pasted log is not worth recalling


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


@command("prompt.recent", need="read")
async def recent_prompts(call: Call, _: Payload) -> Json:
    """What people asked of the newest sessions, and then of the one named: oldest first."""

    def read(projections: Projections) -> list[str]:
        newest = projections.index.newest(_RECALLED_SESSIONS, roots_only=True)
        others = [s.id for s in newest if not s.schedule_id and s.id != call.named_session]
        prompts = []
        for session_id in filter(None, [*reversed(others), call.named_session]):
            with contextlib.suppress(DamagedLogError):
                prompts += _typed(projections.log, session_id)
        return prompts

    return {"prompts": await call.hub.projector.query(read)}


def _typed(log: Log, session_id: str) -> list[str]:
    return [
        event.text
        for event in log.last_of(session_id, PromptAccepted, _RECALLED_EACH, _RECALLED_CHARS * 4)
        if event.client_id != MESSENGER and 0 < len(event.text) <= _RECALLED_CHARS
    ]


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
