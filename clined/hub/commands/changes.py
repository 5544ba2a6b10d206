"""What a session's runs did to a git workspace, and going back. Git never runs on the loop."""

import asyncio
import contextlib
import weakref
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, field, structs

from clined.core.errors import BusyError, InvalidRestoreError
from clined.core.events.session import MessageAdded
from clined.core.ids import ID_PATTERN, new_id, new_session_id
from clined.core.messages import Json
from clined.core.session import Session
from clined.core.spec import Secrets
from clined.host.environment import for_run
from clined.host.worktree import repository_root
from clined.hub.commands import Call, command, sessions
from clined.hub.commands.history import with_own_output
from clined.hub.erasure import erase
from clined.hub.service import Service
from clined.protocol import records, restore
from clined.protocol.creation import Creation
from clined.protocol.frames import Payload

if TYPE_CHECKING:
    from clined.host.checkpoints.history import History
    from clined.hub.hub import Hub

_SINCE = "checkpointsSince"  # in a restored session's metadata: when its first origin began


class Diff(Payload):
    environment: dict[str, str] | None = None


class Undo(Diff):
    redo: bool = False
    force: bool = False
    undo_id: Annotated[str, Meta(pattern=ID_PATTERN)] = field(default_factory=lambda: new_id("un"))


class Extent(Payload):
    messages: bool = True
    workspace: bool = True
    omit_checkpoint_message_from_session: bool = False


class Restoration(Creation):
    checkpoint_run_count: int = 0
    restore: Extent = field(default_factory=Extent)


class Histories(Service):
    """Lends each session's checkpoints to one command at a time."""

    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._locks = weakref.WeakValueDictionary[str, asyncio.Lock]()

    @contextlib.asynccontextmanager
    async def of(
        self, session_id: str, environment: dict[str, str] | None, *, at_rest: bool
    ) -> AsyncIterator["History"]:
        """With `at_rest` the session has no work, and takes none meanwhile."""
        from clined.host.checkpoints.history import History

        hub = self.hub
        async with self._locks.setdefault(session_id, asyncio.Lock()):
            session = hub.sessions.peek(session_id)
            if at_rest and session.busy:
                raise BusyError(
                    f"session {session_id} is at work: wait for it, or `clined abort` it"
                )
            variables = for_run(session.spec, Secrets(environment=environment))
            ends = {run_id: run.ended for run_id, run in session.runs.items() if run.ended}
            if at_rest:
                hub.runs.barred.add(session_id)
            try:
                yield await asyncio.to_thread(History, hub.paths, session_id, variables, ends)
            finally:
                hub.runs.barred.discard(session_id)


# It changes nothing, but it reads the hub's files, which are not for observers.
@command("session.diff", need="write", payload=Diff)
async def diff(call: Call, request: Diff) -> Json:
    histories = call.hub.service(Histories)
    async with histories.of(call.session_id, request.environment, at_rest=False) as history:
        return {"sessionId": call.session_id, "runs": await asyncio.to_thread(history.diff)}


@command("session.undo", need="write", payload=Undo)
async def undo(call: Call, request: Undo) -> Json:
    histories = call.hub.service(Histories)
    async with histories.of(call.session_id, request.environment, at_rest=True) as history:
        report = await asyncio.to_thread(
            history.undo, request.undo_id, redo=request.redo, force=request.force
        )
    return {"sessionId": call.session_id, **report}


@command("session.restore", need="write", payload=Restoration)
async def restore_session(call: Call, request: Restoration) -> Json:
    """Go back to before a prompt: in the files, in a new session, or both. All of it, or none."""
    hub, extent, count = call.hub, request.restore, request.checkpoint_run_count
    histories = hub.service(Histories)
    async with histories.of(call.session_id, request.environment, at_rest=True) as history:
        transcript = await hub.projector.query(lambda p: p.log.transcript(call.session_id))
        origin, messages = transcript.session, transcript.messages
        points = restore.points(messages)
        if not 1 <= count <= len(points):
            raise InvalidRestoreError(f"there is no checkpoint {count}: it has {len(points)}")
        place = points[count - 1]
        if extent.workspace:
            _check_recorded(origin, messages[place].time)
        reply: Json = {"checkpoint": restore.checkpoints(messages)[count - 1]}
        new = None
        if extent.messages:
            kept = messages[: place + (not extent.omit_checkpoint_message_from_session)]
            new = await _continuation(call, request, origin, list(map(MessageAdded, kept)))
        try:
            if extent.workspace:
                await asyncio.to_thread(history.rewind, messages[place].time)
        except Exception:
            if new:
                await erase(hub, new)
            raise
        if new:
            await asyncio.to_thread(history.share_with, new)
            reply |= sessions.describe(hub, hub.sessions.peek(new))
            reply["messages"] = records.messages(messages[: place + 1])
    return reply


def _recorded_since(session: Session) -> int:
    since = session.metadata.get(_SINCE)
    return since if isinstance(since, int) else session.created


def _check_recorded(session: Session, time: int) -> None:
    if not (session.spec.checkpoints and repository_root(session.spec.workspace)):
        cause = "checkpoints are off, or the workspace is not in git"
    elif time < _recorded_since(session):
        cause = "that prompt ran in another session"
    else:
        return
    raise InvalidRestoreError(f"the files cannot be restored, as {cause}: restore the chat only")


async def _continuation(
    call: Call, request: Restoration, origin: Session, kept: list[MessageAdded]
) -> str:
    hub, config = call.hub, request.session_config
    if not request.run_options().keys() & {"provider", "model"}:
        raise InvalidRestoreError("restoring messages needs the new session's sessionConfig")
    new = config.session_id
    if not new or hub.sessions.exists(new):
        new = new_session_id()
    lineage = {
        "restoredFromSessionId": origin.id,
        "restoredCheckpointRunCount": request.checkpoint_run_count,
        _SINCE: _recorded_since(origin),
    }
    creation = structs.replace(
        request,
        cwd=request.cwd or origin.spec.cwd,
        session_config=structs.replace(config, session_id=new),
        metadata=({"title": origin.title} if kept else {}) | request.metadata | lineage,
    )
    folders = hub.paths.output(origin.id), hub.paths.output(new)
    sessions.establish(call, creation, await asyncio.to_thread(with_own_output, [*kept], *folders))
    return new
