"""A compaction that one of Cline's clients has made, read as the log's own."""

from clined.core.errors import UsageError
from clined.core.events.run import ContextCompacted
from clined.core.messages import Json, Message, ToolResult, text_of
from clined.protocol import records
from clined.protocol.frames import Payload


class State(Payload, rename=None):
    """`messages` replace the first `source_message_count` of the session's."""

    source_message_count: int
    messages: list[Json]


def compacted(state: State, history: list[Message]) -> ContextCompacted:
    """The messages that the client kept are known by their ids. The rest are its summary."""
    kept, written = state.source_message_count, list(state.messages)
    if not 0 <= kept <= len(history):
        raise UsageError("that compaction was made from another history")
    while kept and written and written[-1].get("id") == f"msg_{kept - 1}":
        kept -= 1
        written.pop()
    while 0 < kept < len(history) and isinstance(history[kept].blocks[0], ToolResult):
        kept -= 1  # a result needs its call
    summary = "\n\n".join(text_of(message.blocks) for message in records.parse_messages(written))
    return ContextCompacted(summary.strip() or "(left out)" * bool(kept), kept, seen=len(history))
