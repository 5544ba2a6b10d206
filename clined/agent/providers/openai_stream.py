"""Assembles a reply from Chat Completions chunks.

Some servers want a model's reasoning back in the form that they sent it. A `Thinking` block's
signature keeps that form: the word `reasoning_content`, or OpenRouter's details as JSON.
"""

from dataclasses import dataclass, field

import msgspec

from clined.agent.providers import OnDelta, Reply, failures
from clined.agent.providers.http import Builder, decode, tool_input
from clined.core import messages as msg
from clined.core.events.run import ReasoningStreamed, TextStreamed
from clined.core.messages import Json, Usage


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class ReplyBuilder(Builder):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._shown = 0, 0
        self._signature = ""
        self._details: list[Json] = []
        self._refusal = ""
        self._calls: list[_Call] = []
        self._open: dict[int, _Call] = {}
        self._usage = Usage()
        self._finish: str | None = None
        self._done = False

    def take(self, line: bytes) -> bool:
        if line.strip() == b"[DONE]":
            self._done = True
            return True
        chunk = decode(line)
        if chunk.get("usage"):
            self._usage = _counted(chunk["usage"])
        if chunk.get("error"):
            raise failures.from_stream(chunk["error"])
        for choice in chunk.get("choices") or ():
            self._add(choice.get("delta") or {})
            self._finish = choice.get("finish_reason") or self._finish
            if self._finish == "error":
                raise failures.from_stream(choice.get("error") or "")
        return True

    def _add(self, delta: Json) -> None:
        if text := delta.get("content"):
            self._text.append(msgspec.convert(text, str))
        if thought := delta.get("reasoning_content") or delta.get("reasoning"):
            self._reasoning.append(msgspec.convert(thought, str))
            self._signature = "reasoning_content" if delta.get("reasoning_content") else ""
        self._refusal += delta.get("refusal") or ""
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        for part in delta.get("tool_calls") or ():
            self._add_call(part)

    def _add_detail(self, detail: Json) -> None:
        """Text comes in pieces, and its signature in the last."""
        last = self._details[-1] if self._details else {}
        body = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        if body and all(last.get(name) == detail.get(name) for name in ("type", "index")):
            whole = (last.get(body) or "") + (detail.get(body) or "")
            last.update({name: value for name, value in detail.items() if value}, **{body: whole})
        else:
            self._details.append(detail)

    def _add_call(self, part: Json) -> None:
        """Some servers give all calls one index, or none: only their ids tell them apart."""
        index, call_id = part.get("index") or 0, str(part.get("id") or "")
        function, call = part.get("function") or {}, self._open.get(index)
        if call is None or (function.get("name") and call_id not in ("", call.id)):
            call = self._open[index] = _Call(call_id)
            self._calls.append(call)
        call.name = call.name or str(function.get("name") or "")
        if arguments := function.get("arguments"):
            whole = not isinstance(arguments, str)
            call.arguments.append(msgspec.json.encode(arguments).decode() if whole else arguments)

    def show(self, on_delta: OnDelta) -> None:
        thought, said = self._shown
        self._shown = len(self._reasoning), len(self._text)
        if self._reasoning[thought:]:
            on_delta(ReasoningStreamed("".join(self._reasoning[thought:])))
        if self._text[said:]:
            on_delta(TextStreamed("".join(self._text[said:])))

    def usage(self) -> Usage:
        return self._usage

    def reply(self) -> Reply | None:
        if not (self._finish or self._done):
            return None
        reason, calls, failure = self._finish or "stop", self._calls, None
        if self._refusal or reason == "content_filter":
            why = self._refusal or "The provider's content filter stopped it."
            calls, failure = [], f"The model declined to go on. {why}"
        elif reason == "length":
            calls = calls[:-1]  # even if its input parses, it may not be all that was meant
        blocks: list[msg.Block] = []
        if self._reasoning or self._details:
            details = msgspec.json.encode(self._details).decode() if self._details else None
            blocks.append(msg.Thinking("".join(self._reasoning), details or self._signature))
        blocks.append(msg.Text("".join(self._text)))
        blocks += [
            msg.ToolUse(call.id, call.name or "unnamed", tool_input("".join(call.arguments)))
            for call in calls
        ]
        return Reply(blocks, reason, self._usage, reason == "length", failure)


def _counted(usage: Json) -> Usage:
    """OpenRouter also says what it charged and, with the user's own key, what its upstream did."""
    details = usage.get("prompt_tokens_details") or {}
    read, written = (int(details.get(n) or 0) for n in ("cached_tokens", "cache_write_tokens"))
    costs = [usage.get("cost")]
    if usage.get("is_byok"):
        costs.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    return Usage(
        max(int(usage.get("prompt_tokens") or 0), read + written),
        int(usage.get("completion_tokens") or 0),
        read,
        written,
        float(sum(cost for cost in costs if isinstance(cost, int | float))),
    )
