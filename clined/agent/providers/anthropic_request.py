"""Builds Messages API requests. A message is encoded once, however many turns resend it."""

import re
from collections.abc import Sequence

import msgspec

from clined.agent.providers import Request
from clined.agent.providers.catalog import Model
from clined.agent.providers.http import Encoded
from clined.core import messages as msg
from clined.core.messages import Json, Message
from clined.core.spec import RunSpec

_CACHED = {"cache_control": {"type": "ephemeral"}}
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16384, "xhigh": 24576}
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?")


def parameters(spec: RunSpec, model: Model) -> Json:
    """A model whose name gives no version, such as a proxy's, gets what most models accept."""
    found = _VERSION.search(spec.model)
    version = (int(found[1]), int(found[2] or 0)) if found else None
    max_tokens = model.max_tokens or _max_tokens(version or (4, 0))
    fields: Json = {"max_tokens": max_tokens}
    adaptive = {"thinking": {"type": "adaptive", "display": "summarized"}}
    if spec.thinking is None:
        # These think unasked, and put their notes between calls in thinking that is else blank.
        return fields | adaptive if version and version >= (5, 0) else fields
    if spec.thinking == "none":
        return fields | _least_thinking(spec.model, version or (4, 0))
    if version and version < (4, 6):
        budget = max(min(_BUDGETS[spec.thinking], max_tokens * 3 // 4), 1024)
        return fields | {"thinking": {"type": "enabled", "budget_tokens": budget}}
    effort = "max" if spec.thinking == "xhigh" and version == (4, 6) else spec.thinking
    return fields | adaptive | {"output_config": {"effort": effort}}


def _max_tokens(version: tuple[int, int]) -> int:
    steps = (((4, 5), 64_000), ((3, 7), 32_000), ((3, 5), 8192))
    return next((tokens for since, tokens in steps if version >= since), 4096)


def _least_thinking(name: str, version: tuple[int, int]) -> Json:
    """The newest models refuse to have thinking turned off."""
    if version == (5, 5) and "sonnet" in name:
        return {"thinking": {"type": "between_tools"}}
    optional = version < (5, 5) or (version == (5, 5) and "haiku" in name)
    if optional and "fable" not in name and "mythos" not in name:
        return {"thinking": {"type": "disabled"}}
    return {"output_config": {"effort": "low"}}


class RequestEncoder:
    def __init__(self, provider: str, fields: Json) -> None:
        self._provider = provider
        self._fields = fields
        self._sent: Encoded[msgspec.Raw | None] = Encoded()

    def encode(self, request: Request) -> bytes:
        body = self._fields | {"messages": self._messages(request)}
        if request.system:
            system = {"type": "text", "text": request.system}
            body["system"] = [system | _CACHED if request.cache else system]
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
                for tool in request.tools
            ]
        return msgspec.json.encode(body)

    def drop_thinking(self, messages: Sequence[Message]) -> None:
        """Send `messages`, those of the last request, without their thinking from now on."""
        self._sent.items[:] = [self._message(message, thinking=False) for message in messages]

    def _messages(self, request: Request) -> list[msgspec.Raw]:
        messages, sent = request.messages, self._sent
        sent.items.extend(map(self._message, sent.align(messages)))
        encoded = list(sent.items)
        for index in _cache_points(messages) if request.cache else ():
            encoded[index] = self._message(messages[index], cached=True)
        return [raw for raw in encoded if raw is not None]

    def _message(
        self, message: Message, *, cached: bool = False, thinking: bool = True
    ) -> msgspec.Raw | None:
        own = thinking and message.provider == self._provider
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
