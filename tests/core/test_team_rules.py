import contextlib

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clined.core.errors import ToolError
from clined.core.events import team as ev
from clined.core.spec import RunSpec, ToolPolicy
from clined.core.teams import inputs, lineage, rules
from clined.core.teams.state import Team


class Table:
    """A lead and the teammates a and b."""

    def __init__(self):
        self.team = Team("session")
        for name in "ab":
            self.call("lead", "spawn_teammate", agentId=name, rolePrompt="work")

    def call(self, actor, tool, **input):
        parsed = msgspec.convert(input, inputs.LEAD_TOOLS[f"team_{tool}"])
        events, result = rules.decide(rules.Turn(self.team, actor, "call", "run", 0, None), parsed)
        self.apply(events)
        return result

    def apply(self, events):
        for event in events:
            self.team.apply(event, 1)

    def refusal(self, actor, tool, **input):
        with pytest.raises(ToolError) as raised:
            self.call(actor, tool, **input)
        return str(raised.value)


@pytest.fixture
def table():
    return Table()


MOVES = st.tuples(
    st.sampled_from(["lead", "a", "b"]),
    st.sampled_from(["claim", "complete", "block"]),
    st.sampled_from(["task_0001", "task_0002"]),
)


@given(st.lists(MOVES, max_size=20))
def test_no_claim_takes_a_held_task_or_one_whose_dependency_is_open(moves):
    table = Table()
    table.call("lead", "task", action="create", title="one")
    table.call("lead", "task", action="create", title="two", dependsOn=["task_0001"], assignee="b")
    first, second = table.team.tasks.values()
    for actor, action, name in moves:
        holder = table.team.tasks[name].assignee
        with contextlib.suppress(ToolError):
            table.call(actor, "task", action=action, taskId=name, reason="stuck")
            assert holder in (None, actor) or (actor == "lead" and action != "claim")
        assert first.status == "completed" or second.status in ("pending", "blocked")


def test_a_task_with_an_assignee_starts_unless_it_has_to_wait(table):
    create = {"action": "create", "title": "t", "assignee": "a"}
    assert table.call("lead", "task", **create)["status"] == "in_progress"
    assert table.call("lead", "task", **create, dependsOn=["task_0001"])["status"] == "pending"
    [waiting] = table.call("b", "task", action="list", status="pending")["tasks"]
    assert (waiting["isReady"], waiting["blockedBy"]) == (False, ["task_0001"])
    assert "task_0001, task_0002" in table.refusal("lead", "task", **create, dependsOn=["x"])


def test_a_shutdown_cancels_runs_and_frees_tasks(table):
    table.call("lead", "task", action="create", title="t", assignee="a")
    table.call("lead", "run_task", agentId="a", task="go", runMode="async")
    assert "run_00001" in table.refusal("lead", "cleanup")
    table.call("lead", "shutdown_teammate", agentId="a")
    assert [run["status"] for run in table.call("lead", "list_runs")] == ["cancelled"]
    assert table.call("lead", "list_runs", includeCompleted=False) == []
    assert table.call("b", "task", action="claim", taskId="task_0001")["status"] == "in_progress"
    assert "no teammate 'a'" in table.refusal("lead", "run_task", agentId="a", task="go")
    table.call("lead", "cleanup")
    assert [m.get("status") for m in table.call("lead", "status")["members"]] == [
        *(None, "stopped", "stopped")
    ]


def test_a_team_is_bounded_and_its_names_are_unique(table):
    for name in ("a", "lead"):
        assert "taken" in table.refusal("lead", "spawn_teammate", agentId=name, rolePrompt="x")
    for name in "cdefgh":
        table.call("lead", "spawn_teammate", agentId=name, rolePrompt="x")
    assert "at most" in table.refusal("lead", "spawn_teammate", agentId="i", rolePrompt="x")


def test_mail_is_read_once_and_the_lead_goes_by_its_session_id_too(table):
    assert table.call("a", "broadcast", subject="s", body="all") == {"delivered": 2}
    table.call("b", "send_message", toAgentId="session", subject="s", body="one")
    assert [mail["body"] for mail in table.call("lead", "read_mailbox")] == ["all", "one"]
    assert table.call("lead", "read_mailbox") == []
    assert len(table.call("lead", "read_mailbox", unreadOnly=False)) == 2


def test_teammates_cannot_wake_each_other_forever(table):
    sender, reader = "ab"
    for _ in range(rules.MAX_RUNS + 5):
        table.call(sender, "send_message", toAgentId=reader, subject="s", body="your turn")
        for queued in rules.waking(table.team, table.team.members[reader], "run", 0):
            table.apply([queued, ev.TeamRunEnded(queued.team_run_id, "failed", "")])
        assert not rules.waking(table.team, table.team.members[reader], "run", 0)
        table.call(reader, "read_mailbox")
        sender, reader = reader, sender
    assert len(table.team.runs) == rules.MAX_RUNS


def test_an_outcome_needs_an_approved_fragment_for_each_section(table):
    out = {"outcomeId": "out_0001"}
    table.call("lead", "create_outcome", title="Plan", requiredSections=["risks"])
    for number, approved in ((1, False), (2, True)):
        assert "risks" in table.refusal("lead", "finalize_outcome", **out)
        table.call("a", "attach_outcome_fragment", **out, section="risks", content="few")
        table.call(
            "b", "review_outcome_fragment", fragmentId=f"frag_0000{number}", approved=approved
        )
    table.call("lead", "finalize_outcome", **out)
    [outcome] = table.call("a", "list_outcomes")
    assert outcome["status"] == "finalized"
    assert [part["status"] for part in outcome["fragments"]] == ["rejected", "reviewed"]


CHOICE = st.sampled_from([None, True, False])
POLICIES = st.dictionaries(st.sampled_from("xy*"), st.builds(ToolPolicy, CHOICE, CHOICE))


@given(POLICIES, st.booleans(), st.lists(st.sampled_from("xyz")))
def test_a_definitions_tools_only_ever_take_away(policies, auto_approve, tools):
    parent = RunSpec(tool_policies=policies, auto_approve=auto_approve)
    child = lineage.restricted(parent, tools)
    for tool in "xyz":
        assert child.offers(tool) == (parent.offers(tool) and tool in tools)
        assert child.needs_approval(tool) == parent.needs_approval(tool)
