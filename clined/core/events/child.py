"""Events in a parent's stream about the child sessions that work for it."""

from clined.core.events.base import Event
from clined.core.events.run import Denial, Reason
from clined.core.messages import Json, Usage


class ChildStarted(Event, frozen=True, tag="child.started"):
    child_id: str
    name: str
    run_id: str  # the child's
    parent_run_id: str  # the child's run may not outlive this one
    call_id: str | None = None  # the call that the child's report answers


class ChildActed(Event, frozen=True, tag="child.acted"):
    """A descendant called a tool. Long values are left out of `input`; its own stream has them."""

    child_id: str
    name: str
    tool: str
    input: Json


class ChildEnded(Event, frozen=True, tag="child.ended"):
    child_id: str
    name: str
    reason: Reason
    text: str
    turns: int = 0
    usage: Usage = Usage()
    denials: tuple[Denial, ...] = ()
