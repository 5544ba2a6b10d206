"""A conversation's messages, in a form that belongs to no provider."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

Json = dict[str, Any]


class Usage(Struct, frozen=True, omit_defaults=True):
    """`input` counts every token sent, cached or not. `cost` is in US dollars."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0.0
    unpriced: bool = False  # some of it has no known price, and is missing from `cost`

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.output + other.output,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            round(self.cost + other.cost, 10),
            self.unpriced or other.unpriced,
        )


def dollars(cost: float, unpriced: bool = False, places: int = 4) -> str:
    """A cost for people to read, of which a part, or all, may have no known price."""
    if unpriced:
        return f"over ${cost:,.{places}f}" if cost else "unknown"
    return f"${cost:,.{places}f}"


class Text(Struct, frozen=True, tag="text"):
    text: str


class Image(Struct, frozen=True, tag="image"):
    media_type: str
    data: str  # base64


class Thinking(Struct, frozen=True, tag="thinking"):
    text: str
    signature: str = ""


class RedactedThinking(Struct, frozen=True, tag="redacted_thinking"):
    data: str


class ToolUse(Struct, frozen=True, tag="tool_use"):
    id: str
    name: str
    input: Json


class ToolResult(Struct, frozen=True, tag="tool_result", omit_defaults=True):
    call_id: str
    name: str
    output: Any = None
    error: str | None = None
    images: tuple[Image, ...] = ()

    @property
    def text(self) -> str:
        """The result as the model and people read it. Never blank."""
        body = output_text(self.output)
        if self.error and self.error not in body:
            body = f"{body}\n{self.error}" if body else self.error
        return body if body.strip() else "(no output)"


Block = Text | Image | Thinking | RedactedThinking | ToolUse | ToolResult


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["user", "assistant"]
    blocks: tuple[Block, ...]
    time: int = 0
    provider: str = ""
    model: str = ""
    usage: Usage | None = None
    aside: bool = False  # a note or a steering prompt: it began no run


def text_of(blocks: tuple[Block, ...]) -> str:
    return "\n\n".join(block.text for block in blocks if isinstance(block, Text))


def reasoning_of(blocks: tuple[Block, ...]) -> str:
    return "\n\n".join(b.text for b in blocks if isinstance(b, Thinking) and b.text)


def answer(query: str, result: str = "", error: str | None = None) -> Json:
    """One entry of a built-in tool's output, in the shape that Cline's clients display."""
    entry = {"query": query, "result": result, "success": error is None}
    return entry if error is None else entry | {"error": error}


def answers_in(output: Any) -> list[Json]:
    """The `answer` entries that make up `output`; none if it has another shape."""
    entries = output if isinstance(output, list) else [output]
    fits = all(
        isinstance(entry, dict) and "query" in entry and isinstance(entry.get("result"), str)
        for entry in entries
    )
    return entries if fits else []


def output_text(output: Any) -> str:
    """A tool's output as plain text, so that code reaches the model without JSON escapes."""
    if output is None or isinstance(output, str):
        return output or ""
    entries = answers_in(output)
    if not entries:
        return msgspec.json.encode(output).decode()
    bodies = [
        "\n".join(str(part) for part in (e["result"], e.get("error")) if part) for e in entries
    ]
    if len(entries) == 1:
        return bodies[0]
    return "\n\n".join(f"## {e['query']}\n{body}" for e, body in zip(entries, bodies, strict=True))
