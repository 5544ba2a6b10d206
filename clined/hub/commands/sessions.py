"""`session.*`: creating, reading, attaching to and deleting sessions."""

import contextlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec
from msgspec import Meta

from clined.core.errors import SessionLockedError, SessionNotFoundError, UsageError
from clined.core.events import Event
from clined.core.events import session as ev
from clined.core.ids import checked_session_id, new_session_id, now_ms
from clined.core.messages import Json
from clined.core.session import Participant, Session
from clined.core.spec import Secrets
from clined.core.transcript import paired
from clined.host.resolve import resolve_spec
from clined.host.worktree import in_worktree
from clined.hub.broker import Broker
from clined.hub.commands import Call, command
from clined.hub.commands.clients import Announcer
from clined.protocol import offers, records, restore
from clined.protocol.creation import Creation
from clined.protocol.frames import Payload
from clined.store.database import held_still
from clined.store.files import private_dir
from clined.store.projections import Projections

if TYPE_CHECKING:
    from clined.hub.hub import Hub


class Listing(Payload):
    limit: Annotated[int, Meta(ge=0, le=1_000_000)] = 200
    root_only: bool = False


class Attachment(Payload):
    role: Literal["participant", "observer"] = "participant"


class Reading(Payload):
    chunk_history: bool = False


class Lookup(Payload):
    text: str


class Update(Payload):
    title: str | None = None
    prompt: str | None = None
    metadata: Json | None = None


def present_in(hub: "Hub", session_id: str) -> dict[str, Participant]:
    found = (
        (peer.client_id, peer.attached[session_id])
        for peer in hub.peers
        if session_id in peer.attached
    )
    return dict(sorted(found, key=lambda entry: (entry[1].role != "creator", entry[1].attached)))


def describe(hub: "Hub", session: Session) -> Json:
    shapes = records.session(session, present_in(hub, session.id)), records.snapshot(session)
    return {"session": shapes[0], "snapshot": shapes[1]}


@command("session.create", need="write", payload=Creation)
async def create(call: Call, creation: Creation) -> Json:
    try:
        history = paired(records.parse_messages(creation.initial_messages or []))
    except msgspec.ValidationError as error:
        raise UsageError(f"initialMessages: {error}") from None
    return describe(call.hub, establish(call, creation, map(ev.MessageAdded, history)))


def establish(call: Call, creation: Creation, history: Iterable[Event]) -> Session:
    hub = call.hub
    hub.check_admitting()
    options = creation.run_options()
    contributed = offers.contributed(creation.runtime_options.client_contributions or ())
    if "cwd" not in options:
        options["cwd"] = str(private_dir(hub.paths.data / "workspaces" / "chat"))
    spec = resolve_spec(hub.paths, options, creation.environment)
    session_id = creation.session_config.session_id or call.named_session or new_session_id()
    hub.access.check(call.peer, "write", session_id)
    if spec.worktree:
        spec = in_worktree(spec, hub.paths, checked_session_id(session_id))
    if hub.sessions.exists(session_id):
        hub.sessions.record(session_id, ev.SessionUpdated(creation.marks, spec))
    else:
        metadata = creation.metadata | creation.marks
        created = ev.SessionCreated(spec, call.client_id, creation.interactive, metadata)
        hub.sessions.record(session_id, created, *history)
    if (secrets := creation.secrets()) != Secrets():
        hub.vault.put(session_id, "", secrets)
    else:
        hub.vault.discard(session_id)
    call.peer.attached[session_id] = Participant("creator", now_ms())
    hub.service(Broker).joined(call.peer, session_id, contributed)
    return hub.sessions.open(session_id)


@command("session.resolve", need="read", payload=Lookup)
async def resolve(call: Call, lookup: Lookup) -> Json:
    """The whole id, from any unique prefix or suffix."""
    if (known := call.hub.sessions.live.get(lookup.text)) and known.exists:
        return {"sessionId": known.id}
    return {"sessionId": await call.hub.projector.query(lambda p: p.index.resolve(lookup.text))}


@command("session.get", need="read")
async def get(call: Call, _: Payload) -> Json:
    described = describe(call.hub, session := call.hub.sessions.peek(call.session_id))
    if session.metadata.get("checkpointEnabled"):
        history = await call.hub.projector.query(lambda p: p.log.transcript(session.id).messages)
        described["snapshot"] = restore.with_checkpoints(described["snapshot"], history)
    return described


@command("session.files", need="read")
async def files(call: Call, _: Payload) -> Json:
    """Answered once the session's snapshot is written."""
    described = describe(call.hub, session := call.hub.sessions.peek(call.session_id))

    def written(projections: Projections) -> str:
        projections.snapshots.mend(session.id)
        return str(projections.snapshots.path(session.id))

    return described | {"snapshotPath": await call.hub.projector.query(written)}


@command("session.list", need="read", payload=Listing)
async def list_sessions(call: Call, listing: Listing) -> Json:
    found = await _newest(call.hub, listing)
    present: dict[str, dict[str, Participant]] = {}
    for peer in call.hub.peers:
        for session_id, participant in peer.attached.items():
            present.setdefault(session_id, {})[peer.client_id] = participant
    return {
        "sessions": [records.session(session, present.get(session.id, {})) for session in found]
    }


@command("session.history", need="read", payload=Listing)
async def history(call: Call, listing: Listing) -> Json:
    folder = call.hub.paths.sessions
    await call.hub.adopt()
    found = await _newest(call.hub, listing)
    return {"sessions": [records.history_row(s, f"{folder}/{s.id}.json") for s in found]}


async def _newest(hub: "Hub", listing: Listing) -> list[Session]:
    return await hub.projector.query(
        lambda p: p.index.newest(listing.limit, roots_only=listing.root_only)
    )


@command("session.messages", need="read", payload=Reading)
async def messages(call: Call, reading: Reading) -> Json:
    session_id = call.session_id

    def read(projections: Projections) -> Json:
        transcript = projections.log.transcript(session_id)
        if not transcript.session.exists:
            raise SessionNotFoundError(f"there is no session {session_id[:120]!r}")
        history = records.messages(transcript.so_far())
        if reading.chunk_history:  # all in one chunk
            return {"historyChunk": msgspec.json.encode(history).decode()}
        return {"sessionId": session_id, "messages": history}

    return await call.hub.projector.query(read)


@command("session.update", need="write", payload=Update)
async def update(call: Call, change: Update) -> Json:
    session = call.hub.sessions.open(call.session_id)
    named = {"title": change.title, "prompt": change.prompt}
    metadata = (change.metadata or {}) | {
        key: value for key, value in named.items() if value is not None
    }
    call.hub.sessions.record(session.id, ev.SessionUpdated(metadata))
    return {"updated": True, **describe(call.hub, session)}


@command("session.attach", need="read", payload=Attachment)
async def attach(call: Call, attachment: Attachment) -> Json:
    """`head` tells a follower where the history ends; `lastEnd`, where its last run did.

    `busy` is whether a run is open at `head`. The session's status is of another moment.
    """
    hub, session_id = call.hub, call.session_id
    with contextlib.suppress(SessionLockedError):
        hub.sessions.open(session_id)
    session = hub.sessions.peek(session_id)
    role: ev.Role = "creator" if call.client_id == session.creator else "participant"
    if attachment.role == "observer" or not hub.access.may_write(call.peer, session_id):
        role = "observer"
    call.peer.attached[session_id] = Participant(role, now_ms())
    if session_id in hub.sessions.live and role != "observer":  # an observer leaves no trace
        if call.client_id not in session.participants:
            hub.sessions.record(session_id, ev.ClientAttached(call.client_id, role))
        hub.service(Broker).joined(call.peer, session_id)
    shape = records.session(session, present_in(hub, session_id))
    hub.tasks.spawn(hub.projector.query(lambda p: p.snapshots.mend(session_id)))
    if not hub.recorder.trouble:
        await hub.recorder.settled()
    with held_still(hub.log.db):
        end = hub.log.last(session_id, "run.ended")
        busy = hub.log.last(session_id, "run.started") > end
        marks = {"head": hub.log.last(session_id), "lastEnd": end, "busy": busy}
    return {"session": shape, "role": role, **marks}


@command("session.detach", need="read")
async def detach(call: Call, _: Payload) -> None:
    call.hub.service(Broker).left(call.peer, call.session_id)
    if call.peer.attached.pop(call.session_id, None):
        gone = {"clientId": call.peer.client_id}
        call.hub.service(Announcer).announce("session.detached", gone, call.session_id)
