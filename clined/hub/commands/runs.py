"""`run.*`: giving a session work, and taking it away."""

import asyncio
import re
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta, field, structs

from clined.core.errors import InvalidInputError
from clined.core.events import Record
from clined.core.events import session as ev
from clined.core.events.run import RunEnded
from clined.core.ids import ID_PATTERN, new_id, new_session_id, now_ms
from clined.core.messages import Image, Json
from clined.core.session import Participant, Session
from clined.core.spec import Secrets
from clined.core.teams.lineage import root_of
from clined.host.resolve import resolve_spec
from clined.host.worktree import in_worktree
from clined.hub.broker import Broker
from clined.hub.children import Children
from clined.hub.commands import Call, command
from clined.hub.service import Service
from clined.protocol import records
from clined.protocol.frames import Payload
from clined.store.log import STRIDE

if TYPE_CHECKING:
    from clined.hub.hub import Hub
    from clined.hub.peer import Peer

_DATA_URL = re.compile(r"data:(image/[a-z]+);base64,(.+)", re.S)
_REMEMBERED_RESENDS = 256


class Attachments(Payload):
    user_images: list[str] | None = None
    user_files: list[str] | None = None


class Prompt(Payload):
    input: str | None = None
    prompt: str | None = None
    mode: str | None = None
    delivery: Literal["queue", "steer"] | None = None
    attachments: Attachments | None = None
    timeout_ms: float | None = None
    timeout_seconds: float | None = None
    # The rest is clined's own. A prompt sent again under the same run id runs once.
    run_id: Annotated[str, Meta(pattern=ID_PATTERN)] = field(default_factory=lambda: new_id("run"))
    options: Json = {}
    environment: dict[str, str] | None = None
    api_key: str | None = None
    mcp_servers: Json = {}

    @property
    def text(self) -> str:
        files = (self.attachments and self.attachments.user_files) or []
        listing = "".join(f"\n- {path}" for path in files)
        return (self.input or self.prompt or "") + (
            f"\n\nAttached files:{listing}" if files else ""
        )

    def images(self) -> tuple[Image, ...]:
        found = [
            _DATA_URL.fullmatch(url)
            for url in (self.attachments and self.attachments.user_images) or []
        ]
        if not all(found):
            raise InvalidInputError("an image must be a base64 data: URL")
        return tuple(Image(match[1], match[2]) for match in found if match)

    def run_options(self) -> Json:
        timeout = self.timeout_seconds or (self.timeout_ms or 0) / 1000
        named = {"mode": self.mode, "timeout": timeout}
        return {name: value for name, value in named.items() if value} | self.options


class Submission(Prompt):
    create: bool = False
    metadata: Json = {}


class Abort(Payload):
    reason: str | None = None
    run_id: str | None = None
    clear_queue: bool = False


class Resends(Service):
    """Cline's clients send `run.start` again after a reconnect. That joins the first one's run."""

    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self.unanswered: dict[tuple[str, str, int], tuple[Peer, asyncio.Future[Record]]] = {}


def _admit(
    call: Call, session: Session, prompt: Prompt, delivery: ev.Delivery
) -> tuple[ev.PromptAccepted, Secrets]:
    """Check a prompt for `session`, which need not be stored yet."""
    hub, options = call.hub, prompt.run_options()
    if options.get("worktree"):
        raise InvalidInputError("only a new session can be given a worktree: leave out --id")
    changes = options or prompt.environment is not None
    spec = resolve_spec(hub.paths, options, prompt.environment, session.spec) if changes else None
    request_id = None if isinstance(prompt, Submission) else call.request_id
    event = ev.PromptAccepted(
        prompt.run_id, prompt.text, prompt.images(), delivery, spec, call.client_id, request_id
    )
    given = Secrets(prompt.api_key, {}, prompt.environment, prompt.mcp_servers)
    return event, hub.runs.check(session, event, given)


@command("run.start", "session.send_input", need="write", payload=Prompt)
async def start(call: Call, prompt: Prompt) -> Json:
    """Answered when the run ends, or at once if the prompt has to wait its turn."""
    hub, unanswered = call.hub, call.hub.service(Resends).unanswered
    session = hub.sessions.open(call.session_id)
    key = (call.client_id, session.id, hash(prompt.text))
    if (first := unanswered.get(key)) and not first[0].connected:
        outcome = first[1]
    else:
        delivery = prompt.delivery or ("queue" if session.busy else "enqueue")
        hub.runs.accept(session, *_admit(call, session, prompt, delivery))
        # Cline's --zen gives up after five seconds, and ignores the reply's content.
        if delivery != "enqueue" or (call.peer.registration or {}).get("clientType") == "cli-zen":
            return {"runId": prompt.run_id, "snapshot": records.snapshot(session)}
        outcome = hub.runs.outcome(session.id, prompt.run_id)
    unanswered[key] = call.peer, outcome
    if len(unanswered) > _REMEMBERED_RESENDS:
        del unanswered[next(iter(unanswered))]
    end = await asyncio.shield(outcome)
    if call.peer.connected:
        unanswered.pop(key, None)
    renderer = hub.feeds.renderer
    reply: Json = {"result": renderer.result_at(end)} if isinstance(end.event, RunEnded) else {}
    return reply | {"snapshot": records.snapshot(renderer.session_at(end.stream, end.sequence))}


@command("run.enqueue", need="write", payload=Submission)
async def enqueue(call: Call, prompt: Submission) -> Json:
    """Answered once the prompt is on disk. With `create` it makes the session too, or neither."""
    hub = call.hub
    session_id = call.named_session or (new_session_id() if prompt.create else call.session_id)
    since = hub.log.head()
    if prompt.create and not hub.sessions.exists(session_id):
        spec = resolve_spec(hub.paths, prompt.run_options(), prompt.environment)
        spec = in_worktree(spec, hub.paths, session_id) if spec.worktree else spec
        first = structs.replace(prompt, options={})  # they are the session's now
        admitted = _admit(call, Session(id=session_id, spec=spec), first, "enqueue")
        created = ev.SessionCreated(spec, call.client_id, metadata=prompt.metadata)
        session = hub.sessions.create(session_id, created)
        call.peer.attached[session_id] = Participant("creator", now_ms())
        hub.service(Broker).joined(call.peer, session_id)
        hub.runs.accept(session, *admitted)
    elif prompt.run_id in (session := hub.sessions.open(session_id)).runs:
        since = 0
    else:
        hub.runs.accept(session, *_admit(call, session, prompt, prompt.delivery or "enqueue"))
    return {
        "sessionId": session_id,
        "runId": prompt.run_id,
        "acceptedAt": session.runs[prompt.run_id].accepted,
        "queuePosition": len(session.queue),
        "workspaceRoot": session.spec.workspace,
        "sinceSequence": since and since + STRIDE - 1,  # all of the run's events come after it
    }


@command("run.abort", need="write", payload=Abort)
async def abort(call: Call, request: Abort) -> Json:
    why = f"Aborted: {request.reason}" if request.reason else "Aborted."
    root_id = root_of(call.hub.sessions.open(call.session_id))
    aborted = await call.hub.runs.abort(
        call.session_id, why, run_id=request.run_id, queue=request.clear_queue
    )
    await call.hub.service(Children).ended(root_id)
    return {"applied": True, "aborted": aborted}
