import json

import pytest

from tests.support.cast import calls, cast, hire, mail, spawn, start
from tests.support.files import notes, notices, write
from tests.support.model import Failure, say, shell
from tests.support.world import alive, until

TOUCH = ("run_commands", {"commands": ["touch ran"]})
RECORD = "cat >> hooks.jsonl"


def hook(bench, name, text):
    return write(bench.paths.home / "hooks" / name, text)


def replying(**reply):
    return f"echo '{json.dumps(reply)}'"


def heard(workspace):
    path = workspace / "hooks.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def test_hooks_hear_of_a_run_in_clines_shapes(bench):
    for name in ("TaskStart", "userpromptsubmit.sh", "PreToolUse", "PostToolUse", "TaskComplete"):
        hook(bench, name, RECORD)
    for never in ("TaskError", "PreToolUse.sample", "PreToolUse.ps1"):
        hook(bench, never, RECORD)
    assert notices(bench.run(TOUCH, prompt="do it")) == []
    start, prompt, before, after, end = heard(bench.workspace)
    assert (start["hookName"], start["taskId"]) == ("agent_start", "bench")
    assert start["workspaceRoots"] == [str(bench.workspace)]
    assert prompt["userPromptSubmit"]["prompt"] == "do it"
    assert before["tool_call"] == {"id": "call_0", "name": "run_commands", "input": TOUCH[1]}
    assert before["preToolUse"]["parameters"] == {"commands": '["touch ran"]'}
    assert after["postToolUse"]["success"] is True
    assert end["turn"] == {"outputText": "done", "status": "completed"}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo no way >&2; exit 2", "exited with status 2. no way"),
        ("kill -9 $$", "exited with status -9"),
        ("echo hello", "not a reply"),
        ("echo '[]'", "not a reply"),
        (replying(cancel="yes"), "not a reply"),
        (replying(decision="block"), "not a reply"),
        ("yes", "printed over 1 MB"),
        ("#!/no/such/shell\n", "could not start"),
    ],
)
def test_a_failing_hook_blocks_the_call(bench, script, cause):
    hook(bench, "PreToolUse", script)
    [result] = bench.run(TOUCH).of("tool.finished")
    assert result.denied
    assert cause in result.error
    assert not (bench.workspace / "ran").exists()


def test_a_hook_that_times_out_is_ended_and_blocks_the_call(bench):
    write(bench.paths.config, "[hooks]\ntimeout = 0.5")
    hook(bench, "PreToolUse", "sleep 600 & echo $! > pid; wait")
    assert "timed out after 0.5 s" in bench.run(TOUCH).of("tool.finished")[0].error
    until(lambda: not alive((bench.workspace / "pid").read_text()))
    assert not (bench.workspace / "ran").exists()


def test_what_a_hook_leaves_running_does_not_hold_the_call(bench):
    hook(bench, "PreToolUse", "sleep 600 &")
    assert bench.run(TOUCH).of("tool.finished")[0].error is None


@pytest.mark.parametrize("event", ["TaskStart", "UserPromptSubmit", "PreToolUse"])
def test_cancel_ends_the_run_with_its_message(bench, event):
    hook(bench, event, replying(cancel=True, errorMessage="Not today."))
    [end] = bench.run(TOUCH).of("run.ended")
    assert end.reason == "aborted"
    assert end.text.endswith("Not today.")
    assert not (bench.workspace / "ran").exists()


def test_cancel_after_a_call_stops_the_next(bench):
    hook(bench, "PostToolUse", replying(cancel=True))
    journal = bench.run(("run_commands", {"commands": ["true"]}), TOUCH)
    assert journal.session.reason == "aborted"
    assert not (bench.workspace / "ran").exists()


def test_a_hook_may_rewrite_a_call_add_context_and_ask_for_review(bench):
    reply = {"overrideInput": {"commands": ["touch other"]}, "contextModification": "Mind that."}
    script = f"\ufeff#!/usr/bin/env python3\r\nprint('{json.dumps(reply)}')\r\n"
    hook(bench, "PreToolUse", script)
    hook(bench, "PreToolUse.sh", f"{RECORD}; {replying(review=True)}")
    journal = bench.run(TOUCH)
    assert heard(bench.workspace)[0]["tool_call"]["input"] == reply["overrideInput"]
    assert journal.of("approval.requested")[0].input == reply["overrideInput"]
    assert notes(journal)[0].endswith("Mind that.")


def test_other_failing_hooks_are_reported_and_the_run_goes_on(bench):
    for name in ("TaskStart", "PostToolUse", "TaskComplete"):
        hook(bench, name, "exit 1")
    journal = bench.run(TOUCH)
    assert len(notices(journal)) == 3
    assert journal.session.reason == "completed"


def test_hooks_of_a_chosen_folder_follow_a_session(shared, tmp_path):
    for name in ("TaskStart", "TaskResume", "TaskCancel", "TaskError", "SessionShutdown"):
        write(tmp_path / "hooks" / name, RECORD)
    script = shared.scripted(say("one"), shell("echo up > started; sleep 600"))
    session = shared.json("go", "--hooks-dir", "../hooks", *script)["sessionId"]
    shared.run("send", session, "more")
    until(lambda: shared.words("started"))
    shared.run("abort", session, "--reason", "enough")
    events = heard(shared.workspace)
    names = [event["hookName"] for event in events if event["hookName"] != "session_shutdown"]
    assert names == ["agent_start", "agent_resume", "agent_abort"]
    assert "enough" in events[-2]["reason"]
    assert "no hooks folder" in shared.run("go", "--hooks-dir", "typo", *script, status=2).stderr


def test_a_spoke_that_takes_over_does_not_start_the_task_again(shared, tmp_path):
    write(tmp_path / "hooks/TaskStart", f"{RECORD}; {replying(context='Once.')}")
    shared.model.first = [Failure(529, headers={"retry-after": "1"})]
    session = shared.zen("go", "--hooks-dir", "../hooks", "-P", "anthropic")
    until(lambda: shared.events(session, "turn.started"))
    shared.spoke(session).kill()
    shared.run("wait", session)
    assert len(shared.events(session, "spoke.attached")) == 2
    assert len(heard(shared.workspace)) == len(shared.events(session, "note.added")) == 1


def test_a_steering_prompt_gets_its_hook_workflow_and_attachment(shared):
    write(shared.workspace / "hooks/UserPromptSubmit", RECORD)
    write(shared.workspace / ".cline/workflows/ship.md", "Tag it.")
    write(shared.workspace / "plan.txt", "Friday")
    script = shared.scripted(shell("until [ -e go ]; do sleep 0.02; done"), say("done"))
    session = shared.zen(*script, "--hooks-dir", "hooks", "begin now")
    until(lambda: shared.events(session, "tool.started"))
    shared.wire().call("run.start", session, input="/ship @./plan.txt", delivery="steer")
    write(shared.workspace / "go", "")
    until(lambda: shared.events(session, "run.ended"))
    prompts = [entry["userPromptSubmit"]["prompt"] for entry in heard(shared.workspace)]
    assert prompts == ["begin now", "/ship @./plan.txt"]
    workflow, attachment = shared.events(session, "note.added")
    assert "Tag it." in workflow.text and "Friday" in attachment.text


def test_hooks_hear_of_delegated_calls_and_of_the_root_but_not_of_agents_mail(shared):
    for name in ("PostToolUse", "UserPromptSubmit"):
        write(shared.workspace / "hooks" / name, RECORD)
    cast(
        shared.model,
        lead=[calls(hire("mate")), calls(start("mate", "sync")), calls(spawn("child"))],
        mate=[calls(mail("lead", "@./secret"))],
        child=[calls(spawn("grandchild"))],
        grandchild=[shell("true")],
    )
    session = shared.json("--hooks-dir", "hooks", "go on")["sessionId"]
    entries = heard(shared.workspace)
    assert {entry["sessionContext"]["rootSessionId"] for entry in entries} == {session}
    assert sorted(entry["tool_result"]["name"] for entry in entries if "tool_result" in entry) == [
        *("run_commands", "spawn_agent", "spawn_agent"),
        *("team_run_task", "team_send_message", "team_spawn_teammate"),
    ]
    assert sum("userPromptSubmit" in entry for entry in entries) == 4  # one for each agent
