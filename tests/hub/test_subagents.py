import threading

import pytest

from tests.support.cast import calls, cast, children, heard, reasons, requests_of, spawn, tools_of
from tests.support.lending import asked, hook, respond
from tests.support.model import KEY, Failure, call, say, shell
from tests.support.world import alive, until

SLEEP = shell("echo $$ >> pids; exec sleep 300")
ASKING = ("--auto-approve", "false")


def sleepers(world, count):
    return until(lambda: len(pids := world.words("pids")) == count and pids)


def asked_by_child(world, *flags):
    """A session whose sub-agent waits for leave to run a command, and that request."""
    cast(world.model, lead=[calls(spawn("a"))], a=[shell("echo ran >> marks")])
    session = world.json(*ASKING, *flags, "go on", status=4)["sessionId"]
    world.run("approve", session)
    return session, until(lambda: world.events(session, "approval.requested")[1:])[0]


def test_sub_agents_work_side_by_side_and_each_reports(shared):
    both = threading.Barrier(2, timeout=60)

    def part(text):
        return lambda body: (both.wait(), say(text))[1]

    cast(shared.model, lead=[calls(spawn("a"), spawn("b"))], a=part("found A"), b=part("found B"))
    result = shared.json("look around")
    assert [("found A" in r, "found B" in r) for r in shared.model.results()] == [
        (True, False),
        (False, True),
    ]
    assert "look around" not in heard(shared.model, "a")
    assert result["aggregateUsage"]["outputTokens"] == 2 * result["usage"]["outputTokens"]
    session = result["sessionId"]
    shown = shared.run("attach", session).stdout
    assert "completed: found A" in shown
    for child in children(shared, session):
        assert f"started in session {child}" in shown
        until(lambda child=child: not list(shared.paths.runtime.glob(f"secrets/{child}*")))
    assert set(shared.model.keys) == {KEY}


def test_a_failure_reaches_the_parent_with_its_cause(shared):
    cast(shared.model, lead=[calls(spawn("a"))], a=[Failure(401, "key revoked")])
    session = shared.json("go on")["sessionId"]
    [result] = shared.events(session, "tool.finished")
    assert "key revoked" in result.error
    assert result.output["finishReason"] == "error"


def test_depth_and_width_are_bounded_and_one_spoke_is_enough(world):
    world.write_settings("clined.toml", "[hub]\nmax_spokes = 1\n")
    wide = calls(spawn("a"), *[spawn("b")] * 9)
    cast(world.model, lead=[wide], a=[calls(spawn("deep"))])
    session = world.json("go on")["sessionId"]
    assert "spawn_agent" in tools_of(world.model, "a")
    assert not tools_of(world.model, "deep") & {"spawn_agent", "team_spawn_teammate"}
    working = peak = 0
    for event in world.events(session):
        working += {"child.started": 1, "child.ended": -1}.get(event.kind, 0)
        peak = max(peak, working)
    assert (peak, len(set(children(world, session)))) == (8, 10)
    assert not any(result.error for result in world.events(session, "tool.finished"))


def test_a_child_in_plan_mode_cannot_edit(shared):
    cast(shared.model, lead=[calls(spawn("a"))], a=[call("editor", path="x", new_text="x")])
    shared.run("--plan", "go on")
    assert "editor" not in tools_of(shared.model, "a")
    assert not (shared.workspace / "x").exists()


def test_a_definition_gives_a_prompt_and_narrows_the_tools(shared):
    folder = shared.workspace / ".cline" / "agents"
    folder.mkdir(parents=True)
    head = "name: Code Reviewer\ndescription: Reviews.\ntools: read_files, editor"
    (folder / "r.yml").write_text(f"---\n{head}\n---\nPlay the part of <a>.")
    widened = call("subagent_code_reviewer", prompt="review it", tools=["search_codebase"])
    cast(shared.model, lead=[widened])
    shared.run("--plan", "go on")
    assert tools_of(shared.model, "a") == {"read_files"}
    assert "a is done" in heard(shared.model, "lead")


def test_children_share_the_budget(shared):
    def spend(body):
        return shell(f"echo {len(body['messages'])}")

    cast(shared.model, lead=[calls(spawn("a"), spawn("b"))], a=spend, b=spend)
    result = shared.json("--max-cost", "0.005", "go on", status=3)
    turn = result["usage"]["totalCost"]
    assert result["stopReason"] == "max_cost"
    assert 0.005 <= result["aggregateUsage"]["totalCost"] < 0.005 + 2 * turn
    assert len(requests_of(shared.model, "lead")) == 1
    for child in children(shared, result["sessionId"]):
        assert reasons(shared, child) == ["max_cost"]


def test_the_deadline_stops_the_children(shared):
    gate = threading.Event()
    cast(shared.model, lead=[calls(spawn("a"))], a=[say("never ends", gate=gate)])
    shared.model.first = [say("warm")]
    shared.run("warm up")
    session = shared.json("--timeout", "3", "go on", status=124)["sessionId"]
    for child in until(lambda: children(shared, session)):
        assert until(lambda child=child: reasons(shared, child)) == ["aborted"]
    gate.set()


@pytest.mark.parametrize("command", ["run.abort", "session.delete"])
def test_abort_and_delete_reach_all_descendants(shared, command):
    cast(shared.model, lead=[calls(spawn("a"), spawn("b"))], a=[calls(spawn("b"))], b=[SLEEP])
    session = shared.zen("go on")
    pids = sleepers(shared, 2)
    first = children(shared, session)
    family = [session, *first, *(c for child in first for c in children(shared, child))]
    shared.wire().call(command, session)
    assert not any(map(alive, pids))
    assert len(family) == 4
    for member in family:
        if command == "run.abort":
            assert reasons(shared, member) == ["aborted"]
        else:
            assert [event.kind for event in shared.events(member)] == ["session.erased"]


def test_a_childs_request_shows_on_the_parent_after_a_restart_and_is_answered_once(world):
    session, request = asked_by_child(world)
    world.run("hub", "restart")
    attached = world.run("attach", session, status=4)
    assert f"[{request.asker}] Needs approval: $ echo ran" in attached.stdout
    assert request.approval_id in attached.stderr
    [row] = world.json("approvals")
    assert (row["approvalId"], row["parentSessionId"]) == (request.approval_id, session)

    wire = world.wire()
    wire.subscribe(session)
    assert wire.expect("approval.requested")["payload"]["approvalId"] == request.approval_id
    answer = {"approvalId": request.approval_id, "approved": True}
    wire.call("approval.respond", session, **answer)
    assert wire.error("approval.respond", session, **answer) == "approval_not_found"
    wire.expect("approval.resolved")
    world.run("wait", session)
    assert world.words("marks") == ["ran"]


def test_abort_ends_a_child_that_waits_for_approval(shared):
    session, request = asked_by_child(shared)
    shared.run("abort", session)
    [child] = children(shared, session)
    assert until(lambda: reasons(shared, child)) == ["aborted"]
    shared.run("approve", request.approval_id, status=2)
    shared.run("attach", session, status=1)
    assert not shared.words("marks")


def test_a_local_run_leaves_its_childs_request_for_later(world):
    policy = "[run]\nauto_approve = false\ntool_policies.spawn_agent = {autoApprove = true}\n"
    world.write_settings("clined.toml", policy)
    world.run("auth", "anthropic", "-k", KEY, "-b", world.model.url)
    cast(world.model, lead=[calls(spawn("a"))], a=[shell("echo ran >> marks")])
    line = world.json("--backend", "local", "go on", status=4)
    assert (line["ask"], line["text"]) == ("command", "echo ran >> marks")
    world.run("approve", line["sessionId"])
    assert world.json("wait", line["sessionId"])["text"] == "lead is done"
    assert world.words("marks") == ["ran"]


def test_a_killed_local_run_is_not_resumed_through_its_child(world):
    cast(world.model, lead=[calls(spawn("a"))], a=[SLEEP])
    process = world.spawn("--backend", "local", "go on")
    session = process.stderr.readline().split()[-1]
    [pid] = sleepers(world, 1)
    process.kill()
    process.wait()
    world.run("hub", "start")
    assert until(lambda: reasons(world, session)) == ["interrupted"]
    assert not alive(pid)
    assert len(requests_of(world.model, "lead")) == 1


def test_a_clients_guard_also_reviews_a_childs_calls(shared):
    cast(shared.model, lead=[calls(spawn("a"))], a=[shell("touch made")])
    wire = shared.wire()
    lent = {"clientContributions": [hook("beforeTool")]}
    session = wire.create(shared.creation(), runtimeOptions=lent)
    wire.call("run.enqueue", session, prompt="go on")
    respond(wire, asked(wire), control={})
    assert wire.expect("capability.requested")["sessionId"] == session
    respond(wire, asked(wire), control={"skip": True, "reason": "not today"})
    wire.expect("run.completed")
    assert "not today" in heard(shared.model, "a")
    assert not (shared.workspace / "made").exists()
