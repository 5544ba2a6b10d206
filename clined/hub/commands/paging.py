"""Reading a session a part at a time, at a cost that does not grow with its length."""

from typing import Annotated

from msgspec import Meta

from clined.core.errors import SessionNotFoundError, UsageError
from clined.core.messages import Json
from clined.hub.commands import Call, command
from clined.hub.commands.history import Position
from clined.protocol import records, views
from clined.protocol.frames import Payload
from clined.store.log import END, record_from
from clined.store.projections import Projections

_PAGE_BYTES = 1 << 20


class Page(Payload):
    before: Position | None = None
    after: Position | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 200


@command("session.events", need="read", payload=Page)
async def events(call: Call, page: Page) -> Json:
    """The events next `before` or `after` a sequence, or else the last: oldest first, no deltas."""
    if page.before is not None and page.after is not None:
        raise UsageError("session.events takes `before` or `after`, not both")
    session_id, backwards = call.session_id, page.after is None
    until = END if page.before is None else page.before - 1

    def read(projections: Projections) -> Json:
        found: list[Json] = []
        size, more = 0, False
        for row in projections.log.rows(session_id, page.after or 0, until, backwards=backwards):
            if more := len(found) == page.limit or size > _PAGE_BYTES:
                break
            record = record_from(row)
            size += len(row[-1])
            found.append(
                {"sequence": record.sequence, "timestamp": record.time, "event": record.event}
            )
        return {"events": found[::-1] if backwards else found, "more": more}

    return await call.hub.projector.query(read)


@command("session.outline", need="read")
async def outline(call: Call, _: Payload) -> Json:
    """Where a session stands, from the index: unlike `session.get`, it never folds the log."""
    session = await call.hub.projector.query(lambda p: p.index.get(call.session_id))
    if session is None:
        raise SessionNotFoundError(f"there is no session {call.session_id[:120]!r}")
    return {
        "session": records.session(session),
        "runId": session.run and session.run.id,
        "hasTeam": session.has_team,
        "queue": [records.pending_prompt(prompt) for prompt in session.queue.values()],
        "approvals": [
            views.approval(request, session.id) | {"asker": request.asker}
            for request in session.approvals
        ],
    }
