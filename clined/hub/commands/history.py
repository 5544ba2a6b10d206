"""Looking back: searching, exporting, forking and deleting sessions."""

import asyncio
import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, field

from clined.core import events
from clined.core.errors import SessionLockedError, SessionNotFoundError, UsageError
from clined.core.events import Event
from clined.core.fork import forked
from clined.core.ids import iso, new_session_id
from clined.core.messages import Json
from clined.core.transcript import Transcript
from clined.hub.commands import Call, command
from clined.hub.commands.sessions import describe
from clined.hub.erasure import erase
from clined.protocol.export import Format, export
from clined.protocol.frames import Payload
from clined.store.files import private_dir
from clined.store.log import END
from clined.store.projections import Projections

if TYPE_CHECKING:
    from clined.hub.hub import Hub

Position = Annotated[int, Meta(ge=0, le=END)]  # a sequence, or a time in Unix milliseconds

_PRUNE_PAGE = 1000
_PRUNE_TOGETHER = 50  # tombstones that may share a commit, which live streams wait behind


class Query(Payload):
    query: Annotated[str, Meta(max_length=4000)]
    limit: Annotated[int, Meta(ge=1, le=1000)] = 20
    workspace_root: str | None = None


class Export(Payload):
    format: Format = "json"


class Fork(Payload):
    at: Position = END
    title: str | None = None
    new_session_id: str = field(default_factory=new_session_id)  # sent again, it forks once


class Prune(Payload):
    before: Position
    dry_run: bool = False
    cursor: str = ""


@command("session.search", need="read", payload=Query)
async def search(call: Call, query: Query) -> Json:
    def read(projections: Projections) -> list[Json]:
        hits = projections.search.find(query.query, query.limit, query.workspace_root)
        return [
            {
                "sessionId": session.id,
                "documentId": str(hit.document),
                "sequence": hit.sequence,
                "ordinal": hit.ordinal,
                "role": hit.role,
                "startedAt": iso(session.created),
                "workspaceRoot": session.spec.workspace,
                "title": session.title,
                "snippet": hit.snippet,
                "score": 1 / place,
            }
            for place, hit in enumerate(hits, 1)
            if (session := projections.index.get(hit.session_id))
        ]

    return {"hits": await call.hub.projector.query(read)}


def _transcript(projections: Projections, session_id: str, until: int = END) -> Transcript:
    transcript = projections.log.transcript(session_id, until)
    if not transcript.session.exists:
        when = "" if until == END else f" at sequence {until}"
        raise SessionNotFoundError(f"there is no session {session_id[:120]!r}{when}")
    return transcript


@command("session.export", need="read", payload=Export)
async def export_session(call: Call, request: Export) -> Json:
    def read(projections: Projections) -> str:
        transcript = _transcript(projections, call.session_id)
        return export(transcript.session, transcript.so_far(), request.format)

    return {"format": request.format, "content": await call.hub.projector.query(read)}


@command("session.fork", need="write", payload=Fork)
async def fork(call: Call, request: Fork) -> Json:
    hub, origin, new = call.hub, call.session_id, request.new_session_id
    hub.check_admitting()

    def read(projections: Projections) -> list[Event]:
        transcript = _transcript(projections, origin, request.at)
        at = min(request.at, projections.log.last(origin))
        history = forked(transcript, at, call.client_id, request.title)
        return with_own_output(history, hub.paths.output(origin), hub.paths.output(new))

    if not hub.sessions.exists(new):
        history = await hub.projector.query(read)
        if not hub.sessions.exists(new):
            hub.sessions.record(new, *history)
    session = hub.sessions.open(new)
    match session.metadata:
        case {"forkedFrom": {"sessionId": source}} if source == origin:
            return {"sessionId": new, **describe(hub, session)}
    raise UsageError(f"there is a session {new} already: choose another id")


def with_own_output(history: list[Event], old: Path, new: Path) -> list[Event]:
    """Long tool output is saved in a file that its result names, and goes with its session."""
    bodies = [events.encode(event) for event in history]
    for path in old.glob("*.txt"):
        named = bytes(path)
        if path.is_file() and any(named in body for body in bodies):
            copy = private_dir(new) / path.name
            with contextlib.suppress(FileExistsError):  # from a first attempt that was cut off
                os.link(path, copy, follow_symlinks=False)
            bodies = [body.replace(named, bytes(copy)) for body in bodies]
    return list(map(events.decode, bodies))


@command("session.delete", need="write")
async def delete(call: Call, _: Payload) -> Json:
    deleted = await erase(call.hub, call.session_id)
    return {"deleted": deleted, **await _scrub(call.hub)}


async def _scrub(hub: "Hub") -> Json:
    return {} if await hub.projector.update() else {"scrubPending": True}


@command("session.prune", need="write", payload=Prune)
async def prune(call: Call, request: Prune) -> Json:
    """Erase a page of the sessions that have been idle since `before`. `cursor` gives the next."""
    hub = call.hub
    found, cursor = await hub.projector.query(
        lambda p: p.index.idle_since(request.before, request.cursor, _PRUNE_PAGE)
    )
    if request.dry_run:
        return {"sessionIds": found, "cursor": cursor}
    erased = []

    async def attempt(session_id: str) -> None:
        with contextlib.suppress(SessionLockedError):  # it is in use after all
            if await erase(hub, session_id, idle_since=request.before):
                erased.append(session_id)

    for start in range(0, len(found), _PRUNE_TOGETHER):
        await asyncio.gather(*map(attempt, found[start : start + _PRUNE_TOGETHER]))
    return {"sessionIds": sorted(erased), "cursor": cursor, **await _scrub(hub)}
