"""Builds Messages API requests. A message is encoded once, however many turns resend it."""

import re
from collections.abc import Sequence

import msgspec

from clined.agent.providers import Request
from clined.core import messages as msg
from clined.core.messages import Json, Message
from clined.core.spec import RunSpec

_CACHED = {"cache_control": {"type": "ephemeral"}}
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576}
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")


def _version(model: str) -> tuple[int, int]:
    """A model that does not say is taken to be recent."""
    found = _VERSION.search(model)
    return (int(found[1]), int(found[2] or 0)) if found else (5, 0)


def parameters(spec: RunSpec) -> Json:
    version = _version(spec.model)
    max_tokens = 32_000 if version >= (3, 7) else 8192 if version >= (3, 5) else 4096
    fields: Json = {"model": spec.model, "max_tokens": max_tokens, "stream": True}
    if spec.thinking == "none":
        fields["thinking"] = {"type": "disabled"}
    elif spec.thinking and version < (4, 6):
        fields["thinking"] = {"type": "enabled", "budget_tokens": _BUDGETS[spec.thinking]}
    elif spec.thinking:
        effort = "max" if spec.thinking == "xhigh" and version == (4, 6) else spec.thinking
        fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        fields |= {"output_config": {"effort": effort}, "max_tokens": 64_000}
    return fields


class RequestEncoder:
    def __init__(self, spec: RunSpec) -> None:
        self._provider = spec.provider
        self._parameters = parameters(spec)
        self._sent: list[tuple[Message, msgspec.Raw | None]] = []

    def encode(self, request: Request) -> bytes:
        body = self._parameters | {"messages": self._messages(request.messages)}
        if request.system:
            body["system"] = [{"type": "text", "text": request.system} | _CACHED]
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        return msgspec.json.encode(body)

    def _messages(self, messages: Sequence[Message]) -> list[msgspec.Raw]:
        sent = self._sent
        same = 0
        while same < min(len(sent), len(messages)) and sent[same][0] is messages[same]:
            same += 1
        sent[same:] = [(message, self._message(message)) for message in messages[same:]]
        encoded = [raw for _, raw in sent]
        for index in _cache_points(messages):
            encoded[index] = self._message(messages[index], cached=True)
        return [raw for raw in encoded if raw is not None]

    def _message(self, message: Message, *, cached: bool = False) -> msgspec.Raw | None:
        own = message.provider == self._provider
        content = [encoded for block in message.blocks if (encoded := _block(block, own=own))]
        if all(block["type"].endswith("thinking") for block in content):
            return None
        if cached:
            content[-1] |= _CACHED
        return msgspec.Raw(msgspec.json.encode({"role": message.role, "content": content}))


def _cache_points(messages: Sequence[Message]) -> list[int]:
    """The end of this request, to write the cache, and the end of the one before, to read it.

    The API looks back only 20 blocks from a marker, and a turn with many calls is longer.
    """
    points = [len(messages) - 1] if messages and messages[-1].role == "user" else []
    for index in range(len(messages) - 1, 0, -1):
        if messages[index].role == "assistant" and messages[index - 1].role == "user":
            return [*points, index - 1]
    return points


def _block(block: msg.Block, *, own: bool) -> Json | None:
    match block:
        case msg.Text():
            return {"type": "text", "text": block.text}
        case msg.Image():
            source = {"type": "base64", "media_type": block.media_type, "data": block.data}
            return {"type": "image", "source": source}
        case msg.Thinking() if own and block.signature:
            return {"type": "thinking", "thinking": block.text, "signature": block.signature}
        case msg.RedactedThinking() if own:
            return {"type": "redacted_thinking", "data": block.data}
        case msg.ToolUse():
            return {
                "type": "tool_use",
                "id": _id(block.id),
                "name": block.name,
                "input": block.input,
            }
        case msg.ToolResult():
            parts: list[msg.Block] = [*block.images, msg.Text(block.text)]
            content = [_block(part, own=own) for part in parts]
            result = {"type": "tool_result", "tool_use_id": _id(block.call_id), "content": content}
            return result | {"is_error": True} if block.error else result
    return None


def _id(call_id: str) -> str:
    """Other providers make ids with characters that this API refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", lambda found: f"-{ord(found[0]):x}", call_id)
