"""`--json`: one say or ask line for each finished block, and a `run_result` to close each run."""

from typing import Any

from clined.cli.shared import print_json
from clined.cli.views import View
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.ids import iso
from clined.core.messages import Json, Text, Thinking, answers_in, output_text
from clined.protocol import records
from clined.sdk.children import ChildEvent, child_line
from clined.sdk.describe import call_summary, commands_of


def run_result(record: Record) -> Json:
    ended = record.event
    assert isinstance(ended, ev.RunEnded)
    return {
        "type": "run_result",
        "ts": iso(record.time),
        "text": ended.text,
        "finishReason": records.FINISH_REASONS[ended.reason],
        "stopReason": ended.reason,
        "iterations": ended.turns,
        "usage": records.usage(ended.usage),
        "aggregateUsage": records.usage(ended.usage + ended.child_usage),
        "durationMs": ended.duration_ms,
        "model": {"id": ended.model, "provider": ended.provider},
        "denials": [
            {"tool": d.tool, "toolCallId": d.call_id, "reason": d.reason} for d in ended.denials
        ],
        "sessionId": record.stream,
        "sequence": record.sequence,
    }


class SayView(View):
    def __init__(self, *, partial: bool) -> None:
        super().__init__()
        self._partial = partial
        self._inputs: dict[str, Json] = {}

    def show(self, record: Record) -> None:
        def say(kind: str, text: str, verb: str = "say", **more: Any) -> None:
            line = {"type": verb, verb: kind, "text": text, "ts": record.time, "partial": False}
            line |= {"reasoning": text} if kind == "reasoning" else {}
            print_json(line | more | {"sessionId": record.stream, "sequence": record.sequence})

        if (task := self.task_in(record)) is not None:
            say("task", task)
        match event := record.event:
            case ev.TextStreamed() if self._partial:
                say("text", event.text, partial=True)
            case ev.ReasoningStreamed() if self._partial:
                say("reasoning", event.text, partial=True)
            case ev.ToolStreamed(update=str(chunk)) if self._partial:
                say("command_output", chunk, partial=True)
            case ev.ModelReplied():
                for block in event.blocks:
                    if isinstance(block, Text | Thinking) and block.text:
                        say("text" if isinstance(block, Text) else "reasoning", block.text)
            case ev.ToolStarted():
                self._inputs[event.call_id] = event.input
                for command in commands_of(event.name, event.input) or []:
                    say("command", command)
            case ev.ToolFinished():
                input = self._inputs.pop(event.call_id, event.input or {})
                if event.name == "run_commands" and (entries := answers_in(event.output)):
                    for entry in entries:
                        say("command_output", output_text(entry), success=entry["success"])
                else:
                    outcome = {"output": event.output, "error": event.error}
                    say(
                        "tool",
                        call_summary(event.name, input),
                        tool=event.name,
                        input=input,
                        **outcome,
                    )
            case ev.ApprovalRequested():
                kind, text = _asked(event)
                say(
                    kind,
                    text,
                    "ask",
                    approvalId=event.approval_id,
                    tool=event.name,
                    input=event.input,
                )
            case ev.TurnFailed(error=text) | ev.Noticed(text=text):
                say("notice", text)
            case _ if isinstance(event, ChildEvent):
                say("notice", child_line(event), childSessionId=event.child_id)
            case ev.RunEnded():
                if event.reason != "completed":
                    say("error", event.text)
                print_json(run_result(record))


def _asked(request: ev.ApprovalRequested) -> tuple[str, str]:
    if request.question is not None:
        return "followup", request.question
    if commands := commands_of(request.name, request.input):
        return "command", "\n".join(commands)
    return "tool", call_summary(request.name, request.input)
