"""The fold of a session's messages.

`messages` only grows, and is a valid request whenever no call is open: a turn's results enter
it together, in the order of their calls, ahead of anything else that arrived meanwhile.
"""

from clined.core.events import Event
from clined.core.events import run as runs
from clined.core.events import session as ev
from clined.core.messages import Block, Image, Message, Text, ToolResult, ToolUse
from clined.core.session import Session


class Transcript:
    def __init__(self, session_id: str) -> None:
        self.session = Session(id=session_id)
        self.messages: list[Message] = []
        self.prompt = ""  # of the latest run
        self.call_ids: set[str] = set()
        self.compaction: runs.ContextCompacted | None = None
        self._results: dict[str, ToolResult | None] = {}
        self._held: list[Message] = []

    def apply(self, event: Event, time: int) -> None:
        match event:
            case runs.ModelReplied() if event.blocks:
                self._add(
                    Message(
                        "assistant", event.blocks, time, event.provider, event.model, event.usage
                    )
                )
                self._results = {b.id: None for b in event.blocks if isinstance(b, ToolUse)}
            case runs.ToolFinished() if event.call_id in self._results:
                self._results[event.call_id] = event.result
                if all(self._results.values()):
                    self.messages += [*self._finished(time), *self._held]
                    self._results, self._held = {}, []
            case runs.RunStarted():
                prompt = self.session.queue[event.run_id]
                self.prompt = prompt.text
                self._say(prompt.text, prompt.images, time)
            case ev.PromptJoined() | runs.NoteAdded():
                self._say(event.text, event.images, time, aside=True)
            case ev.MessageAdded():
                self._add(event.message)
            case runs.ContextCompacted():
                self.compaction = event
        self.session.apply(event, time)

    def so_far(self) -> list[Message]:
        """The messages, with the results that an unfinished turn already has."""
        return [*self.messages, *self._finished(self.session.updated)]

    def _finished(self, time: int) -> list[Message]:
        results = tuple(result for result in self._results.values() if result)
        return [Message("user", results, time)] if results else []

    def _add(self, message: Message) -> None:
        self.messages.append(message)
        self.call_ids.update(b.id for b in message.blocks if isinstance(b, ToolUse))

    def _say(self, text: str, images: tuple[Image, ...], time: int, aside: bool = False) -> None:
        blocks: tuple[Block, ...] = (*images, Text(text)) if text.strip() else images
        if blocks:
            message = Message("user", blocks, time, aside=aside)
            (self._held if self._results else self.messages).append(message)


def paired(messages: list[Message]) -> list[Message]:
    """Mend a history from elsewhere, so that each call has exactly one result, right after it."""
    results = {b.call_id: b for m in messages for b in m.blocks if isinstance(b, ToolResult)}
    seen: set[str] = set()
    mended = []
    for message in messages:
        blocks: list[Block] = []
        owed: list[Block] = []
        for block in message.blocks:
            if isinstance(block, ToolUse):
                if block.id in seen or message.role != "assistant":
                    continue
                seen.add(block.id)
                missing = ToolResult(block.id, block.name, error="No result was recorded.")
                owed.append(results.get(block.id, missing))
            if not isinstance(block, ToolResult) and not _blank(block):
                blocks.append(block)
        if blocks:
            who = message.provider, message.model, message.usage, message.aside
            mended.append(Message(message.role, tuple(blocks), message.time, *who))
        if owed:
            mended.append(Message("user", tuple(owed), message.time))
    return mended


def _blank(block: Block) -> bool:
    return isinstance(block, Text) and not block.text.strip()
