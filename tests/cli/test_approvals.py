import os
import pty
import subprocess

import pytest

from tests.support.model import Reply, call, say, shell
from tests.support.world import until

ASK = ("--auto-approve", "false")


def request_of(world, session):
    [row] = until(lambda: [row for row in world.json("approvals") if row["sessionId"] == session])
    return row


def test_with_no_terminal_the_session_waits_and_the_first_answer_wins(shared):
    shared.model.script = [shell("echo x >> fx"), say("done")]
    ask = shared.json(*ASK, "do it", status=4)
    assert (ask["type"], ask["ask"], ask["text"]) == ("ask", "command", "echo x >> fx")
    assert shared.json("attach", ask["sessionId"], status=4) == ask
    assert shared.json("wait", ask["sessionId"], status=4)["approvalId"] == ask["approvalId"]
    assert not shared.words("fx")

    shared.run("approve", ask["approvalId"][-6:])
    assert "no open request" in shared.run("deny", ask["approvalId"], status=2).stderr
    assert shared.json("wait", ask["sessionId"])["denials"] == []
    assert shared.words("fx") == ["x"]


def test_a_denial_reaches_the_model_and_the_result(shared):
    shared.model.script = [shell("echo x >> fx"), say("gave up")]
    session = shared.zen(*ASK, "do it")
    request_of(shared, session)
    shared.run("deny", session, "--reason", "not today")
    [denial] = shared.json("wait", session)["denials"]
    assert denial["tool"] == "run_commands"
    assert shared.model.results() == ["The user denied this call. not today"]
    assert not shared.words("fx")


def test_a_question_needs_a_real_answer(shared):
    shared.model.script = [
        call("ask_question", question="Which?", options=["red", "blue"]),
        say("ok"),
    ]
    session = shared.zen("do it")
    request = request_of(shared, session)["approvalId"]
    assert "Which?\n  1. red\n  2. blue" in shared.run("approvals").stdout
    assert "clined answer" in shared.run("approve", request, status=2).stderr
    shared.run("answer", request, "2")
    shared.run("wait", session)
    assert shared.model.results() == ["blue"]


def test_what_is_to_be_approved_cannot_hide_behind_control_sequences(shared):
    shared.model.script = [shell("rm -r src\r\x1b[2Kls")]
    done = shared.run(*ASK, "do it", status=4)
    assert "rm -r src\\r\\x1b[2Kls" in done.stderr


def test_results_are_recorded_while_a_later_call_waits(shared):
    read = ("read_files", {"files": [{"path": "a"}]})
    shared.model.script = [
        Reply(calls=[read, read, ("run_commands", {"commands": ["true"]})]),
        say("ok"),
    ]
    wire = shared.wire()
    session = wire.create(shared.creation(), toolPolicies={"run_commands": {"autoApprove": False}})
    wire.post("run.start", session, prompt="do it")
    wire.expect("approval.requested")
    assert len(shared.events(session, "tool.finished")) == 2
    assert len(wire.call("session.messages", session)["messages"][-1]["content"]) == 2

    wire.call("run.abort", session)
    assert wire.expect("approval.resolved")["payload"]["cancelled"]
    assert len(shared.events(session, "tool.finished")) == 3


def test_a_stock_clients_non_interactive_session_denies(shared):
    shared.model.script = [shell("echo x >> fx"), say("ok")]
    wire = shared.wire()
    policies = {"*": {"autoApprove": False}}
    session = wire.create(shared.creation(), metadata={"interactive": False}, toolPolicies=policies)
    [denied] = wire.call("run.start", session, prompt="do it")["result"]["toolCalls"]
    assert "needs approval" in denied["error"]
    assert not shared.words("fx")


@pytest.mark.parametrize("backend", ["hub", "local"])
def test_a_request_waits_with_no_process_at_all(world, backend):
    script = world.scripted(shell("echo x >> fx"), say("done"))
    ask = world.json(*script, *ASK, "--backend", backend, "do it", status=4)
    world.home.kill_everything()
    assert request_of(world, ask["sessionId"])["approvalId"] == ask["approvalId"]
    assert not world.home.processes()
    world.run("approve", ask["approvalId"])
    assert world.json("wait", ask["sessionId"])["text"] == "done"
    assert world.words("fx") == ["x"]


def test_a_terminal_is_asked_in_place(shared):
    shared.model.script = [shell("echo a >> fx"), shell("echo b >> fx"), say("done")]
    ours, theirs = pty.openpty()

    def take_terminal():
        os.close(os.open(os.ttyname(theirs), os.O_RDWR))

    options = {
        "stdin": theirs,
        "stderr": theirs,
        "stdout": subprocess.PIPE,
        "start_new_session": True,
    }
    process = shared.spawn(*ASK, "do it", preexec_fn=take_terminal, **options)
    screen = b""
    for asked, typed in enumerate((b"perhaps\n", b"y\n", b"n too risky\n")):
        while screen.count(b"Allow?") <= asked:
            screen += os.read(ours, 4096)
        os.write(ours, typed)
    assert process.communicate()[0] == "done\n"
    assert shared.words("fx") == ["a"]
    assert shared.model.results()[1].endswith("too risky")
    os.close(ours)
    os.close(theirs)
