"""Assembles a reply from the Messages API's stream events."""

from clined.agent.providers import OnDelta, Reply, failures
from clined.agent.providers.http import Builder, decode, tool_input
from clined.core import messages as msg
from clined.core.errors import ContextOverflowError
from clined.core.events.run import ReasoningStreamed, TextStreamed
from clined.core.messages import Json, Usage

_CUT_SHORT = ("max_tokens", "pause_turn", "schema_enforcement_failed")
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


class _Open:
    """A content block, as it arrives."""

    def __init__(self, start: Json) -> None:
        self.start = start
        self.pieces: list[str] = [start.get("text") or start.get("thinking") or ""]
        self.shown = 0
        self.signature: str = start.get("signature") or ""


class ReplyBuilder(Builder):
    def __init__(self) -> None:
        self._blocks: dict[int, _Open] = {}
        self._usage: Json = {}
        self._stop: Json = {}
        self._complete = False

    def show(self, on_delta: OnDelta) -> None:
        for block in self._blocks.values():
            if block.shown < len(block.pieces) and block.start["type"] in ("text", "thinking"):
                text, block.shown = "".join(block.pieces[block.shown :]), len(block.pieces)
                if text:
                    on_delta(
                        (TextStreamed if block.start["type"] == "text" else ReasoningStreamed)(text)
                    )

    def take(self, line: bytes) -> bool:
        event = decode(line)
        match event["type"]:
            case "content_block_delta":
                delta, block = event["delta"], self._blocks[event["index"]]
                if field := _PIECES.get(delta["type"]):
                    block.pieces.append(delta[field])
                elif delta["type"] == "signature_delta":
                    block.signature += delta["signature"]
            case "content_block_start":
                self._blocks[event["index"]] = _Open(event["content_block"])
            case "message_start":
                self._count(event["message"].get("usage"))
            case "message_delta":
                self._stop = event["delta"]
                self._count(event.get("usage"))
            case "message_stop":
                self._complete = True
            case "error":
                raise failures.from_stream(event["error"])
        return bool(event["type"] != "ping")

    def _count(self, usage: Json | None) -> None:
        """Counts are cumulative, and a later event leaves out those that did not change."""
        self._usage |= {name: value for name, value in (usage or {}).items() if value is not None}

    def reply(self) -> Reply | None:
        if not self._complete:
            return None
        reason = self._stop.get("stop_reason") or "end_turn"
        if reason == "model_context_window_exceeded":
            raise ContextOverflowError("The reply ran past the end of the model's context window.")
        opened = list(self._blocks.values())
        failure = None
        if reason == "refusal":
            why = (self._stop.get("stop_details") or {}).get("explanation")
            failure = f"The model declined to go on. {why or ''}".strip()
            opened = [block for block in opened if block.start["type"] != "tool_use"]
        elif reason in _CUT_SHORT and opened and opened[-1].start["type"] == "tool_use":
            opened.pop()  # even if its input parses, it may not be all that was meant
        blocks = [block for block in map(_closed, opened) if block]
        return Reply(blocks, reason, self.usage(), reason in _CUT_SHORT, failure)

    def usage(self) -> Usage:
        count = self._usage.get
        read, written = count("cache_read_input_tokens", 0), count("cache_creation_input_tokens", 0)
        return Usage(
            count("input_tokens", 0) + read + written, count("output_tokens", 0), read, written
        )


def _closed(block: _Open) -> msg.Block | None:
    start, text = block.start, "".join(block.pieces)
    match start["type"]:
        case "text":
            return msg.Text(text)
        case "thinking":
            return msg.Thinking(text, block.signature)
        case "redacted_thinking":
            return msg.RedactedThinking(start["data"])
        case "tool_use":
            arguments = tool_input(text) if text else start.get("input") or {}
            return msg.ToolUse(start["id"], start["name"], arguments)
    return None
