"""An agent's state as Cline's hooks read it. Its messages differ from those of a session."""

from typing import Any

from clined.core import messages as msg
from clined.core.events.run import Ending
from clined.core.messages import Json, Message
from clined.core.transcript import Transcript
from clined.protocol import records


def result(output: Any, error: str | None) -> Json:
    failed = error is not None
    return {"output": {"error": error} if failed and output is None else output, "isError": failed}


def part(block: msg.Block) -> Json:
    match block:
        case msg.Text():
            return {"type": "text", "text": block.text}
        case msg.Image():
            return {"type": "image", "image": block.data, "mediaType": block.media_type}
        case msg.Thinking():
            return {"type": "reasoning", "text": block.text}
        case msg.RedactedThinking():
            return {"type": "reasoning", "text": "", "redacted": True}
        case msg.ToolUse():
            call = {"toolCallId": block.id, "toolName": block.name, "input": block.input}
            return {"type": "tool-call", **call}
        case msg.ToolResult():
            call = {"toolCallId": block.call_id, "toolName": block.name}
            return {"type": "tool-result", **call, **result(block.output, block.error)}


def messages(history: list[Message]) -> list[Json]:
    return [
        {
            "id": f"msg_{number}",
            "role": "tool" if isinstance(message.blocks[0], msg.ToolResult) else message.role,
            "content": [part(block) for block in message.blocks],
            "createdAt": message.time,
        }
        for number, message in enumerate(history)
    ]


def snapshot(transcript: Transcript) -> Json:
    run = transcript.session.run
    return {
        "status": "running",
        "messages": messages(transcript.so_far()),
        "pendingToolCalls": list(run.calls) if run else [],
        "usage": records.usage(run.usage if run else msg.Usage()),
    }


def run_result(state: Json, ending: Ending) -> Json:
    reason = records.FINISH_REASONS[ending.reason]
    return {
        **{key: state[key] for key in ("agentId", "runId", "messages", "usage")},
        "status": reason if reason in ("completed", "aborted") else "failed",
        "iterations": state["iteration"],
        "outputText": ending.text,
    }
