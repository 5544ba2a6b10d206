"""Log events as Cline's wire events.

A view depends only on its event and on the log up to it, so it is the same live and replayed.
An event has at most 16 views, which take its sequence plus 0 to 15.
"""

from functools import singledispatch
from typing import Protocol

import msgspec

from clined.core.events import Event, Record
from clined.core.events import run as runs
from clined.core.events import session as sessions
from clined.core.events.team import TeamProgressed
from clined.core.ids import iso
from clined.core.messages import Json, reasoning_of, text_of
from clined.core.session import Session
from clined.protocol import records

View = tuple[str, Json]


class Past(Protocol):
    """The log, as far as views need it."""

    def session_at(self, stream: str, sequence: int) -> Session: ...

    def result_at(self, record: Record) -> msgspec.Raw: ...


@singledispatch
def views(event: Event, record: Record, past: Past) -> list[View]:
    """The wire events of `record`. Kinds that Cline has no word for have none."""
    return []


def agent_views(event: Event, session_id: str) -> list[View]:
    """The wire events that tell what an agent does. They need nothing but their event."""
    match event:
        case runs.TextStreamed():
            return [("assistant.delta", {"text": event.text})]
        case runs.ReasoningStreamed():
            return [("reasoning.delta", {"text": event.text, "redacted": False})]
        case runs.TurnStarted():
            return [("iteration.started", {"iteration": event.turn})]
        case runs.TurnEnded():
            counts = {"hadToolCalls": event.calls > 0, "toolCallCount": event.calls}
            return [("iteration.finished", {"iteration": event.turn, **counts})]
        case runs.ModelReplied():
            return _reply(event, session_id)
        case runs.ToolStarted():
            return [("tool.started", _call(event) | {"input": event.input})]
        case runs.ToolStreamed():
            update = event.update
            update = {"stream": "stdout", "chunk": update} if isinstance(update, str) else update
            return [("tool.updated", _call(event) | {"update": update})]
        case runs.ToolFinished():
            end = _call(event) | {"output": event.output, "durationMs": event.duration_ms}
            end |= {"error": event.error} if event.error else {}
            start = (
                []
                if event.input is None
                else [("tool.started", _call(event) | {"input": event.input})]
            )
            return [*start, ("tool.finished", end)]
        case runs.TurnFailed():
            return [("session.notice", {"message": event.error, "noticeType": "recovery"})]
        case runs.Noticed():
            return [("session.notice", {"message": event.text, "noticeType": "status"})]
        case runs.RunEnded() if records.FINISH_REASONS[event.reason] != "error":
            done = {"reason": records.FINISH_REASONS[event.reason], "text": event.text}
            return [
                (
                    "agent.done",
                    done | {"iterations": event.turns, "usage": records.usage(event.usage)},
                )
            ]
    return []


def _call(event: runs.ToolStarted | runs.ToolStreamed | runs.ToolFinished) -> Json:
    return {"toolCallId": event.call_id, "toolName": event.name}


def _reply(event: runs.ModelReplied, session_id: str) -> list[View]:
    total = records.usage(event.session_usage)
    spent = {"delta": records.usage(event.usage), "totals": records.usage(event.run_usage)}
    result: list[View] = [
        (
            "usage.updated",
            {"sessionId": session_id, **spent, "usage": total, "aggregateUsage": total},
        )
    ]
    if reasoning := reasoning_of(event.blocks):
        result.append(("reasoning.finished", {"reasoning": reasoning}))
    if text := text_of(event.blocks):
        result.append(("assistant.finished", {"text": text}))
    return result


def wire_events(record: Record, past: Past) -> list[View]:
    found = agent_views(record.event, record.stream)
    for _, payload in found:
        payload["agent"] = {
            "kind": "lead",
            "agentId": record.stream,
            "conversationId": record.stream,
        }
    return found + views(record.event, record, past)


def _state(name: str, session: Session) -> View:
    shapes = {"session": records.session(session), "snapshot": records.snapshot(session)}
    return name, {"sessionId": session.id, **shapes}


_STATE_NAMES = {
    sessions.SessionCreated: "session.created",
    sessions.SessionUpdated: "session.updated",
    sessions.ClientAttached: "session.attached",
}


@views.register(sessions.SessionCreated | sessions.SessionUpdated | sessions.ClientAttached)
def _changed(event: Event, record: Record, past: Past) -> list[View]:
    return [_state(_STATE_NAMES[type(event)], past.session_at(record.stream, record.sequence))]


@views.register
def _erased(event: sessions.SessionErased, record: Record, past: Past) -> list[View]:
    return [("session.deleted", {"sessionId": record.stream})]


@views.register
def _accepted(event: sessions.PromptAccepted, record: Record, past: Past) -> list[View]:
    session = past.session_at(record.stream, record.sequence)
    if event.delivery != "enqueue":
        return [("session.pending_prompts", records.pending_prompts(session))]
    place = {"acceptedAt": record.time, "queuePosition": len(session.queue)}
    return [("run.enqueued", {"runId": event.run_id, "clientId": event.client_id, **place})]


@views.register(sessions.PromptEdited | sessions.PromptWithdrawn)
def _requeued(event: Event, record: Record, past: Past) -> list[View]:
    session = past.session_at(record.stream, record.sequence)
    return [("session.pending_prompts", records.pending_prompts(session))]


@views.register(runs.RunStarted | sessions.PromptJoined)
def _taken(
    event: runs.RunStarted | sessions.PromptJoined, record: Record, past: Past
) -> list[View]:
    prompt = past.session_at(record.stream, record.sequence - 1).queue.get(event.run_id)
    if prompt is None:
        return []
    session = past.session_at(record.stream, record.sequence)
    result: list[View] = []
    if prompt.delivery != "enqueue":
        submitted = {"sessionId": session.id, "prompt": records.pending_prompt(prompt)}
        result.append(("session.pending_prompts", records.pending_prompts(session)))
        result.append(("session.pending_prompt_submitted", submitted))
    if isinstance(event, runs.RunStarted):
        who = {"requestId": prompt.request_id or event.run_id, "clientId": prompt.client_id}
        result.append(("run.started", {"runId": event.run_id, **who}))
        result.append(_state("session.updated", session))
    return result


@views.register
def _ended(event: runs.RunEnded, record: Record, past: Past) -> list[View]:
    state = _state("session.updated", past.session_at(record.stream, record.sequence))
    reason = records.FINISH_REASONS[event.reason]
    payload: Json = {"runId": event.run_id, "reason": reason, "result": past.result_at(record)}
    payload["snapshot"] = state[1]["snapshot"]
    if reason != "completed":
        payload["error"] = event.text
    name = {"completed": "run.completed", "aborted": "run.aborted"}.get(reason, "run.failed")
    return [state, (name, payload)]


def approval(request: runs.ApprovalRequested, session_id: str) -> Json:
    fields = {
        "approvalId": request.approval_id,
        **dict.fromkeys(("sessionId", "agentId", "conversationId"), session_id),
        "iteration": request.turn,
        "toolCallId": request.call_id,
        "toolName": request.name,
        "inputJson": msgspec.json.encode(request.input).decode(),
        "policy": {"autoApprove": False},
    }
    if request.question is not None:
        fields |= {"question": request.question, "options": request.options}
    return fields


@views.register
def _requested(event: runs.ApprovalRequested, record: Record, past: Past) -> list[View]:
    return [("approval.requested", approval(event, record.stream))]


@views.register
def _resolved(event: runs.ApprovalResolved, record: Record, past: Past) -> list[View]:
    verdict = {"approved": event.approved, "reason": event.text, "cancelled": event.cancelled}
    return [("approval.resolved", {"approvalId": event.approval_id, **verdict})]


@views.register
def _progressed(event: TeamProgressed, record: Record, past: Past) -> list[View]:
    name, time = {"teamName": record.stream}, iso(record.time)
    payload = {"type": "team_progress_projection", "version": 1, "sessionId": record.stream}
    summary = name | {"updatedAt": time} | event.summary
    last = name | {"ts": time} | event.last_event
    return [("team.progress", payload | {"summary": summary, "lastEvent": last})]
