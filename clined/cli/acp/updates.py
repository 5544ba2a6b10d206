"""A session's events as ACP updates. A replay gives the same text as the stream, in fewer parts."""

from collections.abc import Iterator
from typing import Any

from acp import schema

from clined.cli.acp.content import call_fields, verbatim
from clined.cli.views import View
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.events.session import MessageAdded, PromptAccepted, PromptJoined
from clined.core.messages import Image, Json, reasoning_of, text_of
from clined.sdk.children import ChildEvent, child_line
from clined.sdk.describe import request_text
from clined.sdk.text import printable

_TAIL_CHARS = 4000  # each update replaces the last, so the whole output would be quadratic


class _Speech:
    """One kind of streamed text. Its pieces are held back while they are only being replayed."""

    def __init__(self, kind: Any) -> None:
        self._kind = kind
        self._held: list[str] = []
        self._sent = False

    def piece(self, text: str, *, live: bool) -> Iterator[Any]:
        self._held.append(text)
        if live:
            yield _chunk(self._kind, "".join(self._held))
            self._held, self._sent = [], True

    def end(self, whole: str) -> Iterator[Any]:
        if whole and not self._sent:
            yield _chunk(self._kind, whole)
        self._held, self._sent = [], False


class Translator(View):
    def __init__(self, cwd: str) -> None:
        super().__init__()
        self.own_runs: set[str] = set()  # whose prompts the editor shows by itself
        self._cwd = cwd
        self._text = _Speech(schema.AgentMessageChunk)
        self._thought = _Speech(schema.AgentThoughtChunk)
        self._said = ""
        self._images: dict[str, tuple[Image, ...]] = {}
        self._calls: dict[str, Json] = {}  # those that are announced and not finished
        self._tails: dict[str, str] = {}

    def updates(self, record: Record, *, live: bool) -> Iterator[Any]:
        task = self.task_in(record)
        match event := record.event:
            case PromptAccepted():
                self._images[event.run_id] = event.images
            case ev.RunStarted() | PromptJoined():
                images = self._images.pop(event.run_id, ())
                if event.run_id not in self.own_runs:
                    yield from _user(task or "", images)
            case MessageAdded() if text := text_of(event.message.blocks):
                yield from _user(text, ()) if event.message.role == "user" else [aside(text)]
            case ev.TextStreamed():
                yield from self._text.piece(event.text, live=live)
            case ev.ReasoningStreamed():
                yield from self._thought.piece(event.text, live=live)
            case ev.ModelReplied():
                self._said = text_of(event.blocks) or self._said
                yield from self._end_speech(reasoning_of(event.blocks), text_of(event.blocks))
            case ev.TurnFailed():
                yield from self._end_speech()
                yield aside(event.error)
            case ev.Noticed():
                yield aside(event.text)
            case ev.ApprovalRequested(question=str()):
                yield aside(f"[{event.asker}] " * bool(event.asker) + request_text(event))
            case ev.ApprovalRequested():
                yield self._call(call_id_of(event), event.name, event.input, "pending")
            case ev.ApprovalResolved() if event.approval_id in self._calls:  # a child's call
                del self._calls[event.approval_id]
                yield _progress(event.approval_id, "completed" if event.approved else "failed")
            case ev.ToolStarted():
                yield self._call(event.call_id, event.name, event.input, "in_progress")
            case ev.ToolStreamed(update=str(text)) if live:
                tail = (self._tails.get(event.call_id, "") + text)[-_TAIL_CHARS:]
                self._tails[event.call_id] = tail
                yield _progress(event.call_id, "in_progress", [verbatim(printable(tail))])
            case ev.ToolFinished():
                yield from self._finished(event)
            case ev.RunEnded():
                yield from self._end_speech()
                if event.text and event.text != self._said:
                    yield aside(event.text)
            case _ if isinstance(event, ChildEvent):
                yield _chunk(schema.AgentThoughtChunk, f"{child_line(event)}\n\n")

    def permission(self, request: ev.ApprovalRequested) -> schema.ToolCallUpdate:
        """A title is short, so the content has all that is to be allowed."""
        fields = call_fields(request.name, request.input, self._cwd)
        fields["content"] = fields["content"] or [verbatim(request_text(request))]
        if request.asker:
            fields["title"] = f"[{request.asker}] {fields['title']}"
        return schema.ToolCallUpdate(tool_call_id=call_id_of(request), **fields)

    def _end_speech(self, reasoning: str = "", text: str = "") -> Iterator[Any]:
        yield from self._thought.end(reasoning)
        yield from self._text.end(text)

    def _call(self, call_id: str, name: str, input: Json, status: Any) -> Any:
        if call_id in self._calls:
            return _progress(call_id, status)
        fields = self._calls[call_id] = call_fields(name, input, self._cwd)
        return schema.ToolCallStart(tool_call_id=call_id, status=status, **fields)

    def _finished(self, event: ev.ToolFinished) -> Iterator[Any]:
        if event.call_id not in self._calls:
            yield self._call(event.call_id, event.name, event.input or {}, "pending")
        change = self._calls.pop(event.call_id)["content"]
        self._tails.pop(event.call_id, None)
        outcome = [verbatim(printable(event.result.text))]
        if event.error:
            yield _progress(event.call_id, "failed", outcome)
        else:
            yield _progress(event.call_id, "completed", change or outcome)


def call_id_of(request: ev.ApprovalRequested) -> str:
    """A child's call ids mean nothing in its parent's session."""
    return request.approval_id if request.asker else request.call_id


def aside(text: str) -> Any:
    """A paragraph that is not part of a streamed reply."""
    return _chunk(schema.AgentMessageChunk, f"\n\n{text}\n\n")


def _chunk(kind: Any, text: str) -> Any:
    return kind(content=schema.TextContentBlock(text=printable(text)))


def _user(text: str, images: tuple[Image, ...]) -> Iterator[Any]:
    yield _chunk(schema.UserMessageChunk, text)
    for image in images:
        block = schema.ImageContentBlock(data=image.data, mime_type=image.media_type)
        yield schema.UserMessageChunk(content=block)


def _progress(call_id: str, status: Any, content: Any = None) -> schema.ToolCallProgress:
    return schema.ToolCallProgress(tool_call_id=call_id, status=status, content=content)
