"""Builds Chat Completions requests. A message is encoded once, however many turns resend it."""

import hashlib
from collections.abc import Iterator, Sequence

import msgspec

from clined.agent.providers import Request
from clined.agent.providers.catalog import Model
from clined.agent.providers.http import Encoded
from clined.core import messages as msg
from clined.core.messages import Json, Message
from clined.core.spec import RunSpec

_LONGEST_ID = 40


def parameters(spec: RunSpec, model: Model, host: str) -> Json:
    """Only what was asked for: each server refuses a different set of optional fields."""
    fields: Json = {"model": spec.model, "stream": True, "stream_options": {"include_usage": True}}
    if model.max_tokens:
        official = spec.provider == "openai-native" or host.endswith(("openai.com", "azure.com"))
        fields["max_completion_tokens" if official else "max_tokens"] = model.max_tokens
    if spec.thinking and spec.provider == "openrouter":
        fields["reasoning"] = {"effort": spec.thinking}
    elif spec.thinking:
        fields["reasoning_effort"] = spec.thinking
    return fields


class RequestEncoder:
    def __init__(self, spec: RunSpec, model: Model, host: str) -> None:
        self._author = spec.provider, spec.model
        self._parameters = parameters(spec, model, host)
        # Other models are cached without being asked.
        self._asks_for_cache = spec.provider == "openrouter" and "anthropic/" in spec.model
        self._sent: Encoded[list[msgspec.Raw]] = Encoded()

    def encode(self, request: Request) -> bytes:
        sent = self._sent
        for message in sent.align(request.messages):
            sent.items.append([msgspec.Raw(msgspec.json.encode(m)) for m in self._parts(message)])
        system = [{"role": "system", "content": request.system}] if request.system else []
        body = self._parameters | {"messages": [*system, *(m for item in sent.items for m in item)]}
        if request.tools:
            body["tools"] = [
                _function(name=tool.name, description=tool.description, parameters=tool.schema)
                for tool in request.tools
            ]
        if self._asks_for_cache and request.cache:
            body["cache_control"] = {"type": "ephemeral"}
        return msgspec.json.encode(body)

    def _parts(self, message: Message) -> Iterator[Json]:
        if message.role == "user":
            return _from_user(message.blocks)
        return _from_model(message.blocks, own=(message.provider, message.model) == self._author)


def _from_user(blocks: Sequence[msg.Block]) -> Iterator[Json]:
    """A tool's message can hold only text, so its images follow in a message of the user's."""
    said: list[msg.Text | msg.Image] = []
    for block in blocks:
        if isinstance(block, msg.ToolResult):
            text = f"The call failed.\n{block.text}" if block.error else block.text
            yield {"role": "tool", "tool_call_id": _id(block.call_id), "content": text}
            if block.images:
                said += [msg.Text(f"Images from {block.name}:"), *block.images]
        elif isinstance(block, msg.Text | msg.Image):
            said.append(block)
    if any(isinstance(block, msg.Image) for block in said):
        yield {"role": "user", "content": [_content(block) for block in said]}
    elif said:
        yield {"role": "user", "content": msg.text_of(tuple(said))}


def _content(block: msg.Text | msg.Image) -> Json:
    if isinstance(block, msg.Text):
        return {"type": "text", "text": block.text}
    url = f"data:{block.media_type};base64,{block.data}"
    return {"type": "image_url", "image_url": {"url": url}}


def _from_model(blocks: tuple[msg.Block, ...], *, own: bool) -> Iterator[Json]:
    message: Json = {"role": "assistant", "content": msg.text_of(blocks) or None}
    for block in blocks:
        if isinstance(block, msg.ToolUse):
            call = _function(name=block.name, arguments=msgspec.json.encode(block.input).decode())
            message.setdefault("tool_calls", []).append(call | {"id": _id(block.id)})
        elif isinstance(block, msg.Thinking) and own:
            if block.signature == "reasoning_content":
                message["reasoning_content"] = block.text
            elif block.signature.startswith("["):
                message["reasoning_details"] = msgspec.Raw(block.signature.encode())
    if message["content"] or "tool_calls" in message:
        yield message


def _function(**fields: object) -> Json:
    return {"type": "function", "function": fields}


def _id(call_id: str) -> str:
    """Other providers make ids that are longer than OpenAI allows."""
    if len(call_id) <= _LONGEST_ID:
        return call_id
    return hashlib.sha256(call_id.encode()).hexdigest()[:_LONGEST_ID]
