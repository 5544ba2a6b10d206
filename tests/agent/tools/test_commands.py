import re

from clined.agent.tools import capture
from tests.support.model import say, shell
from tests.support.world import alive, until

GATED = "echo $$ > pid; until [ -e go ]; do sleep 0.02; done; echo finished; exit 3"


def test_each_command_reports_its_own_output_and_status(bench):
    commands = ["echo out; echo err >&2; exit 2", "cat; printf '\\xff'", "kill -9 $$"]
    failed, fine, killed = bench.call("run_commands", commands=commands).output
    assert (failed["result"], failed["error"]) == ("out\nerr\n", "Exit status 2.")
    assert (fine["result"], fine["success"]) == ("\ufffd", True)
    assert "killed" in killed["error"]


def test_a_command_past_its_limit_is_ended_and_its_output_kept(bench):
    command = "sleep 100 & echo $! > pid; echo early; wait"
    journal = bench.run(("run_commands", {"commands": [command], "timeout": 1}))
    [entry] = journal.of("tool.finished")[0].output
    assert entry["result"] == "early\n" and "timed out after 1 s" in entry["error"]
    assert [event.update for event in journal.of("tool.streamed")] == ["early\n"]
    until(lambda: not alive((bench.workspace / "pid").read_text()))


def test_long_output_comes_as_head_and_tail_and_the_rest_can_be_read(bench):
    text = bench.call("run_commands", commands=["seq 100000"]).result.text
    assert text.startswith("1\n2\n") and text.endswith("100000\n") and len(text) < 13_000
    wanted = {"path": re.search(r"is in (\S+)", text)[1], "start_line": 50_000, "end_line": 50_000}
    assert bench.call("read_files", files=[wanted]).result.text == "50000 | 50000"


def test_saved_output_is_capped_on_disk(bench, monkeypatch):
    monkeypatch.setattr(capture, "MAX_FILE_BYTES", 20_000)
    monkeypatch.setattr(capture, "MAX_FOLDER_BYTES", 50_000)
    (folder := bench.paths.output("bench") / "checkpoints").mkdir(parents=True)
    bench.call("run_commands", commands=["seq 100000"] * 5)
    assert [path.stat().st_size for path in folder.parent.glob("*.txt")] == [20_000] * 2


def test_a_child_left_running_does_not_hold_the_run(shared):
    lines = shared.lines(*shared.scripted(shell("sleep 1000 & echo $! > pid"), say("done")), "go")
    assert [line["type"] for line in lines].count("run_result") == 1
    shared.run("history", "delete", "--session-id", lines[-1]["sessionId"])
    until(lambda: not alive(*shared.words("pid")))


def waiting_in_background(world, *later, flags=()):
    script = world.scripted(shell(GATED, background=True), *later)
    session = world.zen(*script, *flags, "go")
    until(lambda: world.words("pid") and world.events(session, "run.waited"))
    return session


def test_a_background_command_wakes_the_agent_when_it_ends(shared):
    session = waiting_in_background(shared, say("waiting"), say("seen"))
    (shared.workspace / "go").touch()
    assert shared.json("wait", session)["text"] == "seen"
    [note] = shared.events(session, "note.added")
    assert note.text.endswith("finished\nExit status 3.")
    assert len(shared.events(session, "turn.started")) == 3


def test_background_news_does_not_outlive_a_limit(shared):
    session = waiting_in_background(shared, say("waiting"), say("no"), flags=("--max-turns", 2))
    (shared.workspace / "go").touch()
    assert shared.json("wait", session, status=3)["stopReason"] == "max_turns"
    assert len(shared.events(session, "run.started")) == 1


def test_a_background_command_lost_with_its_spoke_is_reported_and_not_repeated(shared):
    session = waiting_in_background(shared, say("waiting"), say("seen"))
    [pid] = shared.words("pid")
    shared.spoke(session).kill()
    assert shared.json("wait", session)["text"] == "seen"
    assert "outcome is unknown" in shared.events(session, "note.added")[0].text
    assert shared.words("pid") == [pid] and not alive(pid)


def test_a_background_command_ends_with_its_run(bench):
    bench.options = {"mode": "yolo"}
    journal = bench.run(
        ("run_commands", {"commands": [GATED], "background": True}),
        ("run_commands", {"commands": ["until [ -s pid ]; do sleep 0.02; done"]}),
        ("submit_and_exit", {"summary": "Not checked.", "verified": False}),
    )
    until(lambda: not alive((bench.workspace / "pid").read_text()))
    assert (journal.events[-1].kind, journal.events[-1].reason) == ("run.ended", "unverified")
