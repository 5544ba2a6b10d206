"""`approval.*`: requests that wait for a person. The first answer wins."""

from clined.core.errors import ApprovalNotFoundError, UsageError
from clined.core.events.run import ApprovalResolved
from clined.core.messages import Json
from clined.hub.commands import Call, command
from clined.protocol import views
from clined.protocol.frames import Payload


class Response(Payload):
    approval_id: str
    approved: bool
    reason: str | None = None
    answer: str | None = None
    payload: Json | None = None


@command("approval.list", need="read")
async def list_approvals(call: Call, _: Payload) -> Json:
    sessions = await call.hub.projector.query(lambda projections: projections.index.active())
    approvals = [
        views.approval(request, session.id)
        | {"title": session.title, "parentSessionId": session.parent_id}
        for session in sessions
        for request in session.approvals
        if not request.asker
    ]
    return {"approvals": approvals}


@command("approval.respond", need="write", payload=Response)
async def respond(call: Call, response: Response) -> Json:
    hub = call.hub
    if call.named_session and call.named_session not in hub.sessions.live:
        hub.sessions.exists(call.named_session)  # opens one that a local run left waiting
    for session in hub.sessions.live.values():
        for request in session.approvals:
            if request.approval_id != response.approval_id or request.asker:
                continue
            hub.access.check(call.peer, "write", session.id)
            text = (
                response.answer
                or response.reason
                or str((response.payload or {}).get("reason") or "")
            )
            if request.question is not None and response.approved and not text.strip():
                raise UsageError("that is a question, and needs an answer: use `clined answer`")
            verdict = ApprovalResolved(request.approval_id, response.approved, text, call.client_id)
            hub.sessions.record(session.id, verdict)
            return {"approvalId": request.approval_id, "approved": response.approved}
    raise ApprovalNotFoundError(
        f"{response.approval_id[:60]} is not open, or was answered already: see `clined approvals`"
    )
