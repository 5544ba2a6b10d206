from clined.core import endings
from clined.core.events import run as ev
from clined.core.events.session import PromptAccepted, SessionCreated, SessionErased
from clined.core.messages import ToolUse, Usage
from clined.core.session import Session
from clined.core.spec import RunSpec


def acting():
    session = Session(id="s")
    uses = ToolUse("a", "delegated", {}), ToolUse("b", "guarded", {})
    for event in (
        *(SessionCreated(RunSpec()), PromptAccepted("run", "do it"), ev.RunStarted("run")),
        ev.ModelReplied(uses, "tool_use", "script", "none", Usage(), Usage(), Usage()),
        ev.ToolStarted("a", "delegated", {}, delegated=True),
        ev.ApprovalRequested("request", "b", "guarded", {}, 1),
    ):
        session.apply(event, 1)
    return session


def test_what_the_hub_settled_first_is_not_settled_again_by_a_spoke_that_ends_the_run():
    session = acting()
    from_spoke = endings.closing(session.run, ev.Ending("aborted", "a hook said so"), 2)
    for from_hub in (
        ev.ToolFinished("a", "delegated", "done"),
        ev.ApprovalResolved("request", True),
    ):
        assert session.accepts(from_hub)
        session.apply(from_hub, 2)
    kept = [
        (event.kind, getattr(event, "call_id", None))
        for event in from_spoke
        if session.accepts(event)
    ]
    assert kept == [("tool.finished", "b"), ("turn.ended", None), ("run.ended", None)]


def test_only_a_new_session_follows_a_tombstone():
    session = acting()
    session.apply(SessionErased(), 2)
    assert not session.accepts(ev.Noticed("late"))
    assert session.accepts(SessionCreated(RunSpec()))


def test_a_wake_that_crosses_a_wait_ends_it_in_either_order():
    for order in (1, -1):
        session = acting()
        wait = ev.RunWaited(session.run.wakes)
        for event in [wait, ev.ApprovalResolved("request", True)][::order]:
            session.apply(event, 2)
        assert not session.run.waiting(2)
