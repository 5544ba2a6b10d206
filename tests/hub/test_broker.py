import shutil
import signal

import pytest

from clined.core.endings import UNKNOWN_OUTCOME
from tests.support.lending import asked, create, executor, hook, respond, results, tool
from tests.support.model import KEY, call, say, shell
from tests.support.world import alive, until

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


def start(world, *turns, **more):
    wire = world.wire()
    session = create(world, wire, *turns, **more)
    wire.call("run.enqueue", session, prompt="go")
    return wire, session


def test_a_client_tool_gets_its_input_and_reports_progress_and_a_result(shared):
    wire, session = start(shared, call("add", a=1), lent=[tool("add")])
    request = asked(wire)
    assert wire.events[-1]["event"] == "tool.started"
    assert (request["targetClientId"], request["payload"]["input"]) == (wire.id, {"a": 1})
    wire.call("capability.progress", requestId=request["requestId"], payload={"update": {"n": 1}})
    respond(wire, request, result={"sum": 2})
    assert results(shared, session) == ['{"sum":2}']
    assert wire.expect("tool.updated")["payload"]["update"] == {"n": 1}
    assert [e.client_id for e in shared.events(session, "call.routed")] == [wire.id]
    assert respond(wire, request, result=3)["ignored"]


def test_only_the_client_that_was_asked_sees_or_answers_a_request(shared):
    wire, session = start(shared, call("add"), lent=[tool("add")])
    request, other = asked(wire), shared.wire()
    other.subscribe(session, since=0)
    refusal = other.error("capability.respond", requestId=request["requestId"], ok=True)
    assert refusal == "capability_wrong_client"
    wire.call("capability.respond", requestId=request["requestId"], ok=False, error="broken")
    other.expect("run.completed")
    assert results(shared, session) == ["broken"]
    assert "capability.requested" not in [event["event"] for event in other.events]


def test_a_secret_in_a_clients_result_is_masked(shared):
    wire, session = start(shared, call("leak"), lent=[tool("leak")])
    respond(wire, asked(wire), result=f"key={KEY}")
    assert results(shared, session) == ["key=[masked]"]
    assert KEY not in repr(shared.events(session))


def test_a_client_tool_is_under_the_sessions_policy(shared):
    policies = {"off": {"enabled": False}, "asks": {"autoApprove": False}}
    wire, session = start(
        shared, call("off"), call("asks"), lent=[tool("off"), tool("asks")], toolPolicies=policies
    )
    approval = wire.expect("approval.requested")["payload"]["approvalId"]
    wire.call("approval.respond", approvalId=approval, approved=False)
    off, asks = results(shared, session)
    assert "no tool off" in off and "denied" in asks
    assert not shared.events(session, "call.routed")


def test_a_request_that_may_have_run_is_not_sent_to_the_client_again(shared):
    wire, session = start(shared, call("add", n=1), call("add", n=2), lent=[tool("add")])
    asked(wire)
    wire.close()
    back = shared.wire(client_id=wire.id)
    back.subscribe(session, since=0)
    request = asked(back)
    assert request["payload"]["input"] == {"n": 2}
    respond(back, request, result="second")
    assert results(shared, session) == [UNKNOWN_OUTCOME, "second"]


def test_offers_outlive_the_hub_and_the_spoke_and_requests_do_not(world):
    turns = [call("add", n=n) for n in range(3)]
    wire, session = start(world, *turns, lent=[tool("add")])
    asked(wire)
    world.run("hub", "restart")
    back = world.wire(client_id=wire.id)
    assert asked(back)["payload"]["input"] == {"n": 1}
    world.spoke(session).kill()
    assert back.expect("capability.resolved")["payload"]["cancelled"]
    respond(back, asked(back), result="third")
    assert results(world, session) == [UNKNOWN_OUTCOME, UNKNOWN_OUTCOME, "third"]


def test_an_abort_cancels_the_request(shared):
    wire, session = start(shared, call("add"), lent=[tool("add")])
    request = asked(wire)
    wire.call("run.abort", session)
    resolved = wire.expect("capability.resolved")["payload"]
    assert (resolved["requestId"], resolved["cancelled"]) == (request["requestId"], True)


def test_without_its_client_built_in_work_runs_in_the_spoke_and_the_rest_fails(shared):
    wire = shared.wire()
    lent = [executor("bash"), tool("add")]
    session = create(shared, wire, shell("echo here"), call("add"), lent=lent)
    wire.call("session.detach", session)
    wire.call("run.enqueue", session, prompt="go")
    built_in, custom = results(shared, session)
    assert built_in.strip() == "here" and "has left" in custom


def test_an_executor_replaces_the_body_of_a_built_in_tool(shared):
    wire, session = start(shared, shell("touch one", "touch two"), lent=[executor("bash")])
    for name in ("one", "two"):
        request = asked(wire)
        assert request["payload"]["args"] == [f"touch {name}", str(shared.workspace)]
        respond(wire, request, result=f"did {name}")
    assert "did two" in results(shared, session)[0]
    assert not list(shared.workspace.iterdir())


def test_an_executor_gets_nothing_that_the_built_in_tool_would_refuse(shared):
    (shared.workspace / ".clineignore").write_text("hidden\n")
    turns = shell("touch made"), call("read_files", files=[{"path": "hidden"}])
    options = {"command_permissions": {"allow": ["echo *"]}}
    _, session = start(
        shared, *turns, lent=[executor("bash"), executor("readFile")], options=options
    )
    command, read = results(shared, session)
    assert "policy refused" in command and ".clineignore" in read


def test_plan_mode_sends_no_command_to_an_executor(shared):
    lent = [executor("bash")]
    _, session = start(shared, shell("echo a"), lent=lent, options={"mode": "plan"})
    assert results(shared, session) and not shared.events(session, "call.routed")


def test_a_hook_that_would_change_a_request_stops_the_run_instead(shared):
    wire, session = start(shared, lent=[hook("beforeModel")])
    respond(wire, asked(wire), control={"messages": []})
    assert "not change it" in wire.expect("run.failed")["payload"]["error"]
    assert not shared.events(session, "turn.started")


def test_the_event_hook_hears_a_run_in_order(shared):
    wire, _ = start(shared, shell("true"), lent=[hook("onEvent")])
    for kind in ("run-started", "message-added", "tool-started", "tool-finished", "run-finished"):
        request = asked(wire)
        assert request["payload"]["context"]["type"] == kind
        respond(wire, request)
    wire.expect("run.completed")


def test_hooks_change_a_calls_input_and_its_result(shared):
    wire, session = start(shared, shell("echo a"), lent=[hook("beforeTool"), hook("afterTool")])
    before = asked(wire)
    assert before["payload"]["context"]["snapshot"]["messages"][-1]["content"][0]["input"] == {
        "commands": ["echo a"]
    }
    respond(wire, before, control={"input": {"commands": ["echo b"]}, "appendContext": "noted"})
    after = asked(wire)
    assert after["payload"]["context"]["result"]["output"][0]["result"].strip() == "b"
    respond(wire, after, control={"result": {"output": "redacted"}})
    assert results(shared, session) == ["redacted"]
    assert [note.text for note in shared.events(session, "note.added")] == ["noted"]


@pytest.mark.parametrize("name", ["beforeRun", "beforeModel", "afterModel", "beforeTool"])
def test_a_hook_can_stop_the_run(shared, name):
    wire, _ = start(shared, shell("touch made"), lent=[hook(name)])
    respond(wire, asked(wire), control={"stop": True, "reason": "not today"})
    assert wire.expect("run.aborted")["payload"]["error"] == "not today"
    assert not (shared.workspace / "made").exists()


def test_a_call_that_its_guard_cannot_review_waits_for_a_person(shared):
    wire, session = start(shared, shell("touch made"), lent=[hook("beforeTool")])
    asked(wire)
    wire.close()
    shared.run("wait", session, status=4)
    assert not (shared.workspace / "made").exists()
    shared.run("abort", session)


def test_another_clients_run_is_free_of_what_a_departed_client_lent(shared):
    wire = shared.wire()
    session = create(shared, wire, shell("touch made"), lent=[hook("beforeTool")])
    wire.call("client.unregister")
    shared.run("--id", session, "go on")
    assert (shared.workspace / "made").exists()


def test_a_client_that_joins_in_mid_run_has_its_capabilities_offered(shared):
    wire, session = start(shared, call("gate"), call("open_file", path="a"), lent=[tool("gate")])
    gate = asked(wire)
    editor = shared.wire(capabilities=[{"name": "open-file"}, {"name": "approval.respond"}])
    editor.call("session.attach", session)
    respond(wire, gate, result="")
    request = asked(editor)
    assert request["capabilityName"] == "open-file"
    respond(editor, request, result="opened")
    assert results(shared, session)[1] == "opened"


def test_one_client_can_ask_another_for_anything_but_commands(shared):
    wire, editor = shared.wire(), shared.wire(capabilities=["editor-selection", "shell"])
    session = create(shared, wire)
    editor.call("session.attach", session)
    target = {"targetClientId": editor.id}
    posted = wire.post("capability.request", session, capabilityName="editor-selection", **target)
    respond(editor, asked(editor), result="text")
    assert wire.reply(posted)["payload"] == {"result": "text"}
    refusal = wire.error("capability.request", session, capabilityName="shell", **target)
    assert refusal == "invalid_request"


@pytest.mark.parametrize(
    "lent", [[tool("a b")], [tool("a", inputSchema={"type": "array"})], [tool("a")] * 129]
)
def test_offers_that_a_model_would_refuse_are_refused_at_once(shared, lent):
    creation = shared.creation(sessionId="never") | {
        "runtimeOptions": {"clientContributions": lent}
    }
    wire = shared.wire()
    assert wire.error("session.create", **creation) == "invalid_request"
    assert wire.error("session.get", "never") == "session_not_found"


@pytest.fixture
def lend(shared, tmp_path):
    """Starts a run, and lets it go on once a terminal in another directory has attached."""

    def attach(offer, *turns, **more):
        wire, session = start(
            shared, call("gate"), *turns, lent=[tool("gate", readOnly=True)], **more
        )
        gate = asked(wire)
        terminal = shared.spawn("attach", session, "--offer", offer, cwd=tmp_path)
        until(lambda: len(shared.events(session, "capabilities.offered")) == 2)
        respond(wire, gate, result="")
        return terminal, session

    return attach


def test_attach_lends_the_terminals_machine(shared, lend, tmp_path):
    terminal, session = lend(
        "shell,run-tests=echo 1,2 failed; false",
        call("client_shell", commands=["pwd; printenv ANTHROPIC_API_KEY; true"]),
        call("run_tests"),
        say("done"),
    )
    assert "running here: pwd" in terminal.communicate()[1]
    _, ran, tested = results(shared, session)
    assert (ran, tested) == (f"{tmp_path}\n", "1,2 failed\n\nExit status 1.")


def test_a_lent_command_ends_with_the_terminal(shared, lend, tmp_path):
    pid = tmp_path / "pid"
    terminal, session = lend("shell", call("client_shell", commands=["echo $$ >pid; sleep 600"]))
    until(lambda: pid.exists() and pid.read_text())
    terminal.send_signal(signal.SIGHUP)
    until(lambda: not alive(pid.read_text()))
    assert results(shared, session)[1] == UNKNOWN_OUTCOME


@pytest.mark.parametrize(
    "limit",
    [
        {"toolPolicies": {"run_commands": {"enabled": False}}},
        {"options": {"mode": "plan"}},
        {"options": {"command_permissions": {"deny": ["touch *"]}}},
        pytest.param({"options": {"sandbox": True}}, marks=needs_bubblewrap),
    ],
)
def test_a_lent_shell_is_no_way_around_the_sessions_limits(shared, lend, tmp_path, limit):
    turns = call("client_shell", commands=["touch made"]), call("run_tests")
    _, session = lend("shell,run-tests=touch made", *turns, **limit)
    assert len(results(shared, session)) == 3
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("flag", "policies", "asks"),
    [
        (False, None, False),
        (False, {"editor": {"autoApprove": False}}, False),
        (True, {"*": {"autoApprove": False}}, True),
        (None, {"*": {"autoApprove": False}, "run_commands": {"enabled": True}}, True),
    ],
)
def test_a_stock_client_is_asked_exactly_when_clines_hub_asks(shared, flag, policies, asks):
    options = {"runtimeOptions": {"autoApproveTools": flag}, "toolPolicies": policies}
    wire, session = start(shared, shell("true"), **options)
    first = wire.expect("approval.requested", "run.completed")["event"]
    assert (first == "approval.requested") is asks
    wire.call("run.abort", session)
