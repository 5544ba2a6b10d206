"""Sessions, messages and results in the shapes that Cline's clients read."""

from typing import Literal

import msgspec

from clined.core import messages as msg
from clined.core.endings import EXIT_STATUS
from clined.core.events.run import Reason, RunEnded
from clined.core.events.session import PromptAccepted
from clined.core.ids import iso
from clined.core.messages import Json, Message, Usage
from clined.core.session import Participant, Session

FinishReason = Literal["completed", "aborted", "error", "max_iterations", "mistake_limit"]

FINISH_REASONS: dict[Reason, FinishReason] = {
    "completed": "completed",
    "unverified": "error",
    "denied": "error",
    "error": "error",
    "interrupted": "error",
    "aborted": "aborted",
    "timeout": "aborted",
    "misconfigured": "error",
    "max_cost": "aborted",
    "max_turns": "max_iterations",
    "mistake_limit": "mistake_limit",
    "loop": "mistake_limit",
}


def usage(value: Usage) -> Json:
    return {
        "inputTokens": value.input,
        "outputTokens": value.output,
        "cacheReadTokens": value.cache_read,
        "cacheWriteTokens": value.cache_write,
        "totalCost": value.cost,
    } | ({"costUnknown": True} if value.unpriced else {})


def _usages(value: Session) -> Json:
    return {"usage": usage(value.usage), "aggregateUsage": usage(value.usage + value.child_usage)}


def _metadata(value: Session) -> Json:
    spec = value.run.spec if value.run else value.spec
    metadata = {"source": "core"} | value.metadata
    metadata |= {"provider": spec.provider, "model": spec.model, "mode": spec.mode}
    metadata |= {"interactive": value.interactive, "autoApproveTools": spec.auto_approve}
    metadata["totalCost"] = value.usage.cost
    if value.prompt:
        metadata = {"prompt": value.prompt} | metadata | {"title": value.title}
    if value.parent_id:
        metadata |= {"parentSessionId": value.parent_id, "isSubagent": True}
    return metadata


def _capabilities(value: Session) -> Json:
    spec = value.spec
    return {
        "enableTools": spec.enable_tools,
        "enableSpawn": spec.spawn_agent,
        "enableTeams": spec.teams,
    }


def session(value: Session, present: dict[str, Participant] | None = None) -> Json:
    """`present` are the clients attached now; without it, all that ever were."""
    participants = value.participants if present is None else present
    return {
        "sessionId": value.id,
        "workspaceRoot": value.spec.workspace,
        "cwd": value.spec.cwd,
        "createdAt": value.created,
        "updatedAt": value.updated,
        "createdByClientId": value.creator,
        "status": value.status,
        "participants": [
            {"clientId": client, "attachedAt": who.attached, "role": who.role}
            for client, who in participants.items()
        ],
        "metadata": _metadata(value),
        "runtimeOptions": _capabilities(value) | {"mode": value.spec.mode},
        **_usages(value),
    }


def snapshot(value: Session) -> Json:
    reason = value.reason if value.status in ("completed", "aborted", "failed") else None
    metadata = _metadata(value)
    lineage: Json = {"isSubagent": value.parent_id is not None, "agentId": value.id}
    if value.parent_id:
        lineage["parentSessionId"] = value.parent_id
    return {
        "version": 1,
        "sessionId": value.id,
        "source": metadata["source"],
        "status": "cancelled" if value.status == "aborted" else value.status,
        "createdAt": iso(value.created),
        "updatedAt": iso(value.updated),
        "endedAt": iso(value.updated) if reason else None,
        "exitCode": EXIT_STATUS[reason] if reason else None,
        "interactive": value.interactive,
        "workspace": {"cwd": value.spec.cwd, "root": value.spec.workspace},
        "model": {"providerId": metadata["provider"], "modelId": metadata["model"]},
        "capabilities": _capabilities(value),
        "lineage": lineage,
        "prompt": metadata.get("prompt", ""),
        "metadata": metadata,
        **_usages(value),
    }


def history_row(value: Session, messages_path: str) -> Json:
    """A row of `history --json`."""
    shot = snapshot(value)
    shared = ("sessionId", "source", "status", "updatedAt", "endedAt", "exitCode", "interactive")
    return {
        **{key: shot[key] for key in (*shared, "prompt", "metadata", "usage", "aggregateUsage")},
        "title": value.title,
        "startedAt": shot["createdAt"],
        "provider": shot["model"]["providerId"],
        "model": shot["model"]["modelId"],
        "cwd": value.spec.cwd,
        "workspaceRoot": value.spec.workspace,
        **shot["capabilities"],
        "isSubagent": value.parent_id is not None,
        "messagesPath": messages_path,
    }


def pending_prompt(prompt: PromptAccepted) -> Json:
    return {
        "id": prompt.run_id,
        "prompt": prompt.text,
        "delivery": "steer" if prompt.delivery == "steer" else "queue",
        "attachmentCount": len(prompt.images),
    }


def pending_prompts(value: Session) -> Json:
    prompts = [pending_prompt(p) for p in value.queue.values() if p.delivery != "enqueue"]
    return {"sessionId": value.id, "prompts": prompts}


def _block(block: msg.Block) -> Json:
    match block:
        case msg.Text():
            return {"type": "text", "text": block.text}
        case msg.Image():
            return {"type": "image", "data": block.data, "mediaType": block.media_type}
        case msg.Thinking():
            return {"type": "thinking", "thinking": block.text, "signature": block.signature}
        case msg.RedactedThinking():
            return {"type": "redacted_thinking", "data": block.data}
        case msg.ToolUse():
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": block.input}
        case msg.ToolResult():
            content = block.text if block.error or block.output is None else block.output
            fields = {"tool_use_id": block.call_id, "name": block.name, "content": content}
            return {"type": "tool_result", **fields, "is_error": block.error is not None}


def messages(values: list[Message]) -> list[Json]:
    records = []
    for number, value in enumerate(values):
        record = {"id": f"msg_{number}", "role": value.role, "ts": value.time}
        record["content"] = [_block(block) for block in value.blocks]
        if value.usage:
            record["modelInfo"] = {"id": value.model, "provider": value.provider}
            record["metrics"] = usage(value.usage) | {"cost": value.usage.cost}
        if value.aside:
            record["metadata"] = {"userRunSpan": 0}
        records.append(record)
    return records


class _Foreign(msgspec.Struct):
    """A message as Cline stores or sends it."""

    role: Literal["user", "assistant"]
    content: str | list[Json]
    ts: float = 0
    metadata: Json | None = None


def parse_messages(records: list[Json]) -> list[Message]:
    """Cline's messages as clined's. Raises `msgspec.ValidationError` for any other shape."""
    parsed = []
    for record in msgspec.convert(records, list[_Foreign]):
        if (record.metadata or {}).get("displayOnly"):
            continue
        content = record.content
        raw = [{"type": "text", "text": content}] if isinstance(content, str) else content
        blocks = msgspec.convert([_own(block) for block in raw], tuple[msg.Block, ...])
        aside = (record.metadata or {}).get("userRunSpan") == 0
        parsed.append(Message(record.role, blocks, int(record.ts), aside=aside))
    return parsed


def _own(block: Json) -> Json:
    match block.get("type"):
        case "image":
            return block | {"media_type": block.get("mediaType")}
        case "thinking":
            return block | {"text": block.get("thinking")}
        case "file":
            return {"type": "text", "text": f"{block.get('path')}:\n{block.get('content')}"}
        case "tool_result":
            content, images = block.get("content"), []
            if isinstance(content, list) and (images := list(filter(_is_image, content))):
                content = [part for part in content if not _is_image(part)] or None
            outcome: Json = (
                {"error": msg.output_text(content)}
                if block.get("is_error")
                else {"output": content}
            )
            outcome["images"] = list(map(_own, images))
            return {"name": "", **block, "call_id": block.get("tool_use_id"), **outcome}
    return block


def _is_image(part: object) -> bool:
    return isinstance(part, dict) and part.get("type") == "image" and "mediaType" in part


def result(ended: RunEnded, time: int, history: list[Message], tool_calls: list[Json]) -> Json:
    return {
        "text": ended.text,
        "finishReason": FINISH_REASONS[ended.reason],
        "stopReason": ended.reason,
        "iterations": ended.turns,
        "usage": usage(ended.usage),
        "messages": messages(history),
        "toolCalls": tool_calls,
        "model": {"id": ended.model, "provider": ended.provider},
        "startedAt": iso(time - ended.duration_ms),
        "endedAt": iso(time),
        "durationMs": ended.duration_ms,
    }
