"""What the model sees of a session, and how that is cut down when it outgrows the window.

A compaction changes only the view: the transcript keeps every message. No view parts a call from
its result, and the newest prompt is never shortened.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from clined.core import messages as msg
from clined.core.events.run import ContextCompacted
from clined.core.messages import Block, Message
from clined.core.transcript import Transcript

BYTES_PER_TOKEN = 3  # fewer than in most text, so that estimates err on the large side
_IMAGE_TOKENS = 1600
_BLOCK_TOKENS = 8
_SHORTEST_CLIP = 160

_PREAMBLE = "The earlier part of this session was shortened to fit your context. It follows.\n\n"


class View:
    """Follows a transcript, looking at each message once per compaction."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._start(None)

    def _start(self, compaction: ContextCompacted | None) -> None:
        self._compaction = compaction
        self.messages = shortened(self._transcript.messages, compaction) if compaction else []
        self._next = max(compaction.seen, compaction.kept) if compaction else 0
        self._reported = 0
        self._unreported = estimate(self.messages)

    def update(self) -> None:
        if self._transcript.compaction is not self._compaction:
            self._start(self._transcript.compaction)
        for message in self._transcript.messages[self._next :]:
            self.messages.append(message)
            if message.usage and message.usage.input:
                self._reported, self._unreported = message.usage.input + message.usage.output, 0
            else:
                self._unreported += estimate([message])
        self._next = len(self._transcript.messages)

    @property
    def measured(self) -> bool:
        """Whether `tokens` rests on a provider's count, which includes the prompt and tools."""
        return self._reported > 0

    @property
    def tokens(self) -> int:
        return self._reported + self._unreported


def tokens_in(text: str | bytes) -> int:
    return len(text.encode() if isinstance(text, str) else text) // BYTES_PER_TOKEN


def estimate(messages: Sequence[Message]) -> int:
    return sum(_BLOCK_TOKENS + _tokens(block) for message in messages for block in message.blocks)


def _tokens(block: Block) -> int:
    match block:
        case msg.Image():
            return _IMAGE_TOKENS
        case msg.ToolResult():
            return tokens_in(block.text) + _IMAGE_TOKENS * len(block.images)
        case msg.ToolUse():
            return tokens_in(msgspec.json.encode(block.input))
        case msg.RedactedThinking():
            return tokens_in(block.data)
    return tokens_in(block.text)


def shortened(messages: Sequence[Message], compaction: ContextCompacted) -> list[Message]:
    """What a compaction left of the messages that there were when it was made."""
    summary = msg.Text(_PREAMBLE + compaction.summary)
    kept = (_kept(m, compaction.clip) for m in messages[compaction.kept : compaction.seen])
    return [Message("user", (summary,))] * bool(compaction.summary) + [m for m in kept if m.blocks]


def _kept(message: Message, limit: int | None) -> Message:
    """Thinking goes: its signature holds only after the very messages that led to it."""
    blocks: list[Block] = [
        b for b in message.blocks if not isinstance(b, msg.Thinking | msg.RedactedThinking)
    ]
    if limit:
        blocks = [_clipped(block, limit, message.role) for block in blocks]
    return structs.replace(message, blocks=tuple(blocks))


def _clipped(block: Block, limit: int, role: str) -> Block:
    match block:
        case msg.ToolResult():
            images = block.images[: limit // BYTES_PER_TOKEN // _IMAGE_TOKENS]
            text = clip(block.text, limit) + "\n[images left out]" * (images != block.images)
            return msg.ToolResult(block.call_id, block.name, text, block.error and text, images)
        case msg.ToolUse():
            return structs.replace(block, input=_clipped_json(block.input, limit))
        case msg.Text() if role == "assistant":
            return msg.Text(clip(block.text, limit))
    return block


def _clipped_json(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _clipped_json(item, limit) for key, item in value.items()}
    if isinstance(value, list):
        return [_clipped_json(item, limit) for item in value]
    return clip(value, limit) if isinstance(value, str) else value


def clip(text: str, limit: int) -> str:
    """The head and tail of `text`, in about `limit` bytes."""
    if len(raw := text.encode()) <= limit:
        return text
    half = max((limit - 40) // 2, 1)
    gap = b"\n[... %d bytes left out ...]\n" % (len(raw) - 2 * half)
    return (raw[:half] + gap + raw[-half:]).decode(errors="ignore")


def cut(transcript: Transcript, tokens: int) -> ContextCompacted:
    """Keep the newest messages that fit in `tokens`, or else the last exchange, clipped.

    The summary of the messages before them is left for the caller to fill in.
    """
    messages, before = transcript.messages, transcript.compaction
    kept, size = len(messages), 0
    for index in reversed(range(before.kept if before else 0, len(messages))):
        size += estimate([_kept(messages[index], None)])
        if size > tokens and kept < len(messages):
            break
        if not any(isinstance(block, msg.ToolResult) for block in messages[index].blocks):
            kept = index
    plan = ContextCompacted("", kept, seen=len(messages))
    limit = tokens * BYTES_PER_TOKEN
    while estimate(shortened(messages, plan)) > tokens and plan.clip != _SHORTEST_CLIP:
        limit = max(limit * 3 // 4, _SHORTEST_CLIP)
        plan = structs.replace(plan, clip=limit)
    return plan


class _Entry(Struct, frozen=True):
    place: int
    text: str
    asked: bool  # by the user


def digest(messages: Sequence[Message], tokens: int, *, only_asked: bool = False) -> str:
    """`messages` as plain text in about `tokens`. What the user said has first call on half."""
    entries = [_Entry(place, *entry) for place, entry in enumerate(_entries(messages))]
    room = tokens * BYTES_PER_TOKEN
    done = [] if only_asked else [entry for entry in entries if not entry.asked]
    spare = room - sum(len(entry.text.encode()) + 1 for entry in done)
    asked = _fitted([entry for entry in entries if entry.asked], max(spare, room // 2))
    done = _fitted(done, room - sum(len(entry.text.encode()) + 1 for entry in asked))
    return "\n".join(entry.text for entry in sorted(asked + done, key=lambda entry: entry.place))


def _entries(messages: Sequence[Message]) -> Iterator[tuple[str, bool]]:
    for message in messages:
        for block in message.blocks:
            match block:
                case msg.Text():
                    yield f"[{message.role}] {block.text}", message.role == "user"
                case msg.ToolUse():
                    yield f"[call] {block.name} {msgspec.json.encode(block.input).decode()}", False
                case msg.ToolResult():
                    yield f"[{'error' if block.error else 'result'}] {block.text}", False


def _fitted(entries: list[_Entry], room: int) -> list[_Entry]:
    """Clip the longest entries to one length. Of too many, keep the first and the newest."""
    most = max(room // _SHORTEST_CLIP, 1)
    sizes = sorted(len(entry.text.encode()) + 1 for entry in entries)
    if sum(sizes) > room and len(entries) > most:
        return _fitted(entries[:1] + entries[len(entries) - most + 1 :], room)
    for count, size in enumerate(sizes):
        if size > (share := room // (len(sizes) - count)):
            return [structs.replace(entry, text=clip(entry.text, share - 1)) for entry in entries]
        room -= size
    return entries
