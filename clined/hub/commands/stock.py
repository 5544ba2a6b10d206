"""The session commands that only Cline's own clients send."""

import msgspec
from msgspec import field, structs

from clined.core.errors import BusyError, InvalidResumeError, UsageError
from clined.core.events.run import CallDetached
from clined.core.events.session import SessionUpdated
from clined.core.messages import Json
from clined.core.spec import Secrets
from clined.host.resolve import resolve_spec
from clined.hub.commands import Call, command, sessions
from clined.protocol import compaction
from clined.protocol.creation import Connection, Creation
from clined.protocol.frames import Payload


class Compaction(Payload):
    state: compaction.State


class Proceeding(Payload):
    tool_call_id: str | None = None


class Reconnection(Payload):
    updates: Connection = field(default_factory=Connection)


@command("session.resume", need="write", payload=Creation)
async def resume(call: Call, creation: Creation) -> Json | None:
    if not (session_id := creation.session_config.session_id):
        raise InvalidResumeError("sessionConfig.sessionId is required")
    spec = call.hub.sessions.peek(session_id).spec
    if "cwd" not in creation.run_options():
        creation = structs.replace(creation, cwd=spec.cwd, workspace_root=spec.workspace)
    return await sessions.create(call, creation)


@command("session.update_connection", need="write", payload=Reconnection)
async def update_connection(call: Call, change: Reconnection) -> Json:
    """It applies from the next run. A key stays only while the provider and its address do."""
    hub, updates = call.hub, change.updates
    session = hub.sessions.open(call.session_id)
    old = session.spec
    options = updates.options() | ({"thinking": None} if updates.thinking is False else {})
    spec = resolve_spec(hub.paths, options, None, old)
    moved = (spec.provider, spec.base_url) != (old.provider, old.base_url)
    kept = (None if moved else hub.vault.get(session.id)) or Secrets()
    secrets = Secrets(updates.api_key or kept.api_key, updates.headers or kept.headers)
    hub.vault.put(session.id, "", secrets)
    hub.sessions.record(session.id, SessionUpdated(spec=spec))
    return {"sessionId": session.id, "updated": True}


@command("session.compaction.get", need="read")
async def compaction_state(call: Call, _: Payload) -> Json:
    """Compaction is in the log, so there is no state for a client to carry between sessions."""
    return {"sessionId": call.hub.sessions.peek(call.session_id).id}


@command("session.compaction.update", need="write", payload=Compaction)
async def compact(call: Call, change: Compaction) -> Json:
    hub, session_id = call.hub, call.session_id
    history = await hub.projector.query(lambda p: p.log.transcript(session_id).messages)
    if (session := hub.sessions.open(session_id)).busy:
        raise BusyError(f"session {session_id} is at work: compact it when its run has ended")
    try:
        hub.sessions.record(session_id, compaction.compacted(change.state, history))
    except msgspec.ValidationError as error:
        raise UsageError(f"state.messages: {error}") from None
    return {"updated": True, **sessions.describe(hub, session)}


@command("run.proceed_while_running", need="write", payload=Proceeding)
async def proceed(call: Call, request: Proceeding) -> Json:
    """Move the commands that a run waits for to the background. A client's own cannot be."""
    session = call.hub.sessions.open(call.session_id)
    lent = {(offer.kind, offer.name) for offers in session.offers.values() for offer in offers}
    run = session.run
    if not run or (("toolExecutor", "bash") in lent and not run.spec.confined):
        return {"detachedCount": 0}
    events = [
        CallDetached(call_id)
        for call_id, made in run.calls.items()
        if (made.use.name, made.state, made.detached) == ("run_commands", "started", False)
        and request.tool_call_id in (None, call_id)
    ]
    call.hub.sessions.record(session.id, *events)
    return {"detachedCount": len(events)}


@command("session.hook", need="write")
async def hook(call: Call, _: Payload) -> Json:
    """Cline's hub builds its records from these reports. The log has those facts already."""
    return {"applied": True}
