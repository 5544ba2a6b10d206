"""Events of one run: its spoke, turns, tool calls and approvals."""

from typing import Any, ClassVar, Literal

from msgspec import Struct

from clined.core.events.base import Event
from clined.core.messages import Block, Image, Json, ToolResult, Usage

Reason = Literal[
    "completed",
    "unverified",
    "denied",
    "error",
    "misconfigured",
    "aborted",
    "interrupted",
    "timeout",
    "max_turns",
    "max_cost",
    "mistake_limit",
    "loop",
]


class Ending(Struct, frozen=True):
    reason: Reason
    text: str


class Denial(Struct, frozen=True):
    tool: str
    call_id: str
    reason: str


class ProcessId(Struct, frozen=True):
    """Names one process for all time; a pid alone is reused."""

    pid: int
    birth: str


class RunStarted(Event, frozen=True, tag="run.started"):
    run_id: str
    local: bool = False  # inside a client, which holds the session's lock


class RunWaited(Event, frozen=True, tag="run.waited"):
    """The agent has nothing to do until the run is woken again, or `until` passes."""

    barrier: ClassVar[bool] = True
    wakes: int
    until: int | None = None


class RunLimited(Event, frozen=True, tag="run.limited"):
    """The hub allows the run no further model call: one due before `until` ends it instead."""

    ending: Ending
    until: int | None = None


class RunEnded(Event, frozen=True, tag="run.ended"):
    barrier: ClassVar[bool] = True
    run_id: str
    reason: Reason
    text: str
    provider: str = ""
    model: str = ""
    turns: int = 0
    duration_ms: int = 0
    usage: Usage = Usage()
    child_usage: Usage = Usage()
    denials: tuple[Denial, ...] = ()


class SpokeAttached(Event, frozen=True, tag="spoke.attached"):
    epoch: int
    process: ProcessId | None = None


class SpokeDetached(Event, frozen=True, tag="spoke.detached"):
    cause: Literal["released", "lost", "paused"]


class TurnStarted(Event, frozen=True, tag="turn.started"):
    turn: int


class TextStreamed(Event, frozen=True, tag="text.streamed"):
    transient: ClassVar[bool] = True
    text: str


class ReasoningStreamed(Event, frozen=True, tag="reasoning.streamed"):
    transient: ClassVar[bool] = True
    text: str


class TurnFailed(Event, frozen=True, tag="turn.failed"):
    """The model call gave no reply. What it had streamed is void."""

    error: str
    retry_at: int | None = None


class ModelReplied(Event, frozen=True, tag="model.replied"):
    blocks: tuple[Block, ...]
    stop_reason: str
    provider: str
    model: str
    usage: Usage
    run_usage: Usage  # running totals spare a reader the fold
    session_usage: Usage
    cut_short: bool = False  # the model had more to say


class TurnEnded(Event, frozen=True, tag="turn.ended"):
    turn: int
    calls: int


class ToolStarted(Event, frozen=True, tag="tool.started"):
    barrier: ClassVar[bool] = True
    call_id: str
    name: str
    input: Json
    delegated: bool = False  # the hub carries it out, and finishes it whatever befalls the spoke


class ToolStreamed(Event, frozen=True, tag="tool.streamed"):
    transient: ClassVar[bool] = True
    call_id: str
    name: str
    update: Any  # a command's output as text, or another tool's progress


class ToolFinished(Event, frozen=True, tag="tool.finished"):
    call_id: str
    name: str
    output: Any = None
    error: str | None = None
    images: tuple[Image, ...] = ()
    duration_ms: int = 0
    rejected: bool = False  # the call itself was wrong; counts towards `retries`
    denied: bool = False
    input: Json | None = None  # of a call that never started
    ending: Ending | None = None

    @property
    def result(self) -> ToolResult:
        return ToolResult(self.call_id, self.name, self.output, self.error, self.images)


class ApprovalRequested(Event, frozen=True, tag="approval.requested"):
    """A call waits for a person: for leave to run or, if `question` is set, for an answer."""

    barrier: ClassVar[bool] = True
    approval_id: str
    call_id: str
    name: str
    input: Json
    turn: int
    question: str | None = None
    options: tuple[str, ...] = ()
    asker: str | None = None  # set on the copy in an ancestor's stream, to the child's name


class ApprovalResolved(Event, frozen=True, tag="approval.resolved"):
    barrier: ClassVar[bool] = True
    approval_id: str
    approved: bool
    text: str = ""  # the reason, or the answer
    client_id: str = "hub"
    cancelled: bool = False
    relayed: bool = False  # the copy in an ancestor's stream


class CallDetached(Event, frozen=True, tag="call.detached"):
    """A client does not want to wait for these commands: they are to go on in the background."""

    call_id: str


class MistakesForgiven(Event, frozen=True, tag="mistakes.forgiven"):
    """A client let the run go on past its limit of mistakes in a row."""


class HoldTaken(Event, frozen=True, tag="hold.taken"):
    """Work in the background keeps the run open until its hold is released."""

    hold_id: str
    label: str
    in_spoke: bool = False


class HoldReleased(Event, frozen=True, tag="hold.released"):
    """The model is told `news` before the run can complete. Unlike a steering prompt, news that
    is still untold when the run is stopped does not start another."""

    hold_id: str
    news: str = ""


class NoteAdded(Event, frozen=True, tag="note.added"):
    """Context for the model that no person typed. Only the agent writes it."""

    text: str
    images: tuple[Image, ...] = ()


class Noticed(Event, frozen=True, tag="noticed"):
    """Something for people to know. The model does not see it."""

    text: str


class UsageCharged(Event, frozen=True, tag="usage.charged"):
    """Tokens spent outside a turn: on a summary or, with `child_id`, by a descendant."""

    usage: Usage
    provider: str = ""
    model: str = ""
    child_id: str | None = None


class ContextCompacted(Event, frozen=True, tag="context.compacted"):
    """From now on the model sees `summary`, then the messages from index `kept`.

    Those before index `seen` lose their thinking, and their output is cut to `clip` bytes.
    """

    summary: str
    kept: int
    seen: int = 0
    clip: int | None = None
