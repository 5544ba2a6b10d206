"""`--json-format events`: the `agent_event` lines of Cline 3.0.76."""

from clined.cli.shared import print_json
from clined.cli.views import View
from clined.cli.views.say import run_result
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.ids import iso
from clined.core.messages import Json
from clined.core.spec import RunSpec
from clined.protocol.views import agent_views, approval

_RENAMED: dict[str, Json] = {
    "iteration.started": {"type": "iteration_start"},
    "iteration.finished": {"type": "iteration_end"},
    "assistant.delta": {"type": "content_start", "contentType": "text"},
    "assistant.finished": {"type": "content_end", "contentType": "text"},
    "reasoning.delta": {"type": "content_start", "contentType": "reasoning"},
    "reasoning.finished": {"type": "content_end", "contentType": "reasoning"},
    "tool.started": {"type": "content_start", "contentType": "tool"},
    "tool.updated": {"type": "content_update", "contentType": "tool"},
    "tool.finished": {"type": "content_end", "contentType": "tool"},
    "usage.updated": {"type": "usage"},
    "session.notice": {"type": "notice"},
    "agent.done": {"type": "done"},
}


class AgentEventsView(View):
    """Cline's `accumulated` field is left out: it makes the output quadratic in the answer."""

    def __init__(self, *, verbose: bool) -> None:
        super().__init__()
        self._verbose = verbose
        self._spec = RunSpec()

    def show(self, record: Record) -> None:
        event, stamp = record.event, {"ts": iso(record.time), "sessionId": record.stream}
        who = {"agentId": record.stream, "conversationId": record.stream, "parentAgentId": None}
        for name, payload in agent_views(event, record.stream):
            fields = _RENAMED[name] | _fields(name, payload) | who
            print_json({"type": "agent_event", **stamp, "event": fields})
        match event:
            case SessionCreated() | PromptAccepted():
                self._spec = event.spec or self._spec
            case ev.RunStarted() if self._verbose:
                spec = self._spec
                model = {
                    "providerId": spec.provider,
                    "modelId": spec.model,
                    "thinking": spec.thinking,
                }
                print_json({"type": "run_start", **stamp, **model, "mode": spec.mode})
            case ev.ApprovalRequested():
                print_json(
                    {"type": "approval_requested", **stamp, **approval(event, record.stream)}
                )
            case ev.RunEnded():
                result = run_result(record)
                if result["finishReason"] == "error":
                    error = {"type": "error", "error": {"name": "Error", "message": event.text}}
                    print_json({"type": "agent_event", **stamp, "event": error | who})
                print_json(result)


def _fields(name: str, payload: Json) -> Json:
    if name == "reasoning.delta":
        return {"reasoning": payload["text"], "redacted": False}
    if name != "usage.updated":
        return payload
    counts = {key: value for key, value in payload["delta"].items() if key != "totalCost"}
    totals = {f"total{key[0].upper()}{key[1:]}": payload["totals"][key] for key in counts}
    return (
        counts
        | totals
        | {"cost": payload["delta"]["totalCost"], "totalCost": payload["totals"]["totalCost"]}
    )
