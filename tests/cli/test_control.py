import json
import signal

from tests.support.model import held, say, shell
from tests.support.world import alive, until


def shape(lines):
    return [line.get("say", line["type"]) for line in lines]


def test_zen_returns_at_once_and_attach_shows_history_then_the_live_stream(shared):
    shared.model.script = [shell("echo first"), held(), say("all done")]
    session = shared.zen("do it")
    until(lambda: shared.words("fx"))
    [row] = [row for row in shared.json("ps") if row["sessionId"] == session]
    assert (row["state"], row["tool"], row["title"]) == ("running", "run_commands", "do it")

    attached = shared.spawn("attach", "--json", session[-6:])
    history = [json.loads(attached.stdout.readline()) for _ in range(4)]
    (shared.workspace / "go").touch()
    live = [json.loads(line) for line in attached.stdout]

    assert shape(history) == ["task", "command", "command_output", "command"]
    assert shape(live) == ["command_output", "text", "run_result"]
    assert attached.wait() == 0
    assert shared.lines("attach", session) == history + live
    assert shared.lines("history", "show", session) == history + live
    assert shared.lines("attach", session, "--since", history[-1]["sequence"]) == live
    assert shared.lines("attach", session, "--since", live[-1]["sequence"]) == []
    assert "> do it\n$ echo first\nfirst\n" in shared.run("attach", session).stdout


def test_a_signal_to_attach_only_detaches(shared):
    shared.model.script = [held(), say("all done")]
    session = shared.zen("do it")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        attached = shared.spawn("attach", "--json", session)
        attached.stdout.readline()
        attached.send_signal(number)
        assert "Traceback" not in attached.communicate()[1]
    (shared.workspace / "go").touch()
    assert shared.json("wait", session)["finishReason"] == "completed"


def test_a_steering_prompt_joins_the_run_and_a_queued_one_follows_it(shared):
    shared.model.script = [held(), say("steered"), say("queued")]
    session = shared.zen("do it")
    until(lambda: shared.words("fx"))
    shared.run("send", session, "afterwards")
    shared.run("send", "--steer", session, "right now")
    (shared.workspace / "go").touch()
    lines = shared.lines("attach", session)
    assert [line["text"] for line in lines if line.get("say") == "task"] == [
        "do it",
        "right now",
        "afterwards",
    ]
    assert [line["text"] for line in lines if line["type"] == "run_result"] == ["steered", "queued"]


def test_abort_ends_the_tools_and_the_queue_and_the_session_goes_on(shared):
    shared.model.script = [shell("env -i setsid sleep 60 & echo $! > pid; wait"), say("back")]
    session = shared.zen("do it")
    [pid] = until(lambda: shared.words("pid"))
    shared.run("send", session, "never runs")
    assert shared.json("abort", session, "--reason", "enough")["aborted"]
    assert not alive(pid)
    assert shared.json("wait", session, status=1)["text"] == "Aborted: enough"
    assert not shared.json("abort", session)["aborted"]
    assert shared.json("--id", session, "go on")["text"] == "back"
    assert "outcome is unknown" in shared.model.results()[0]
    assert "never runs" not in json.dumps(shared.model.requests)


def test_history_lists_the_newest_first_and_an_ambiguous_id_is_refused(world):
    script = world.scripted(say("ok"))
    sessions = [world.json(*script, f"task {n}")["sessionId"] for n in range(3)]
    rows = world.json("history", "--limit", 2)
    assert [(row["sessionId"], row["prompt"]) for row in rows] == [
        (sessions[2], "task 2"),
        (sessions[1], "task 1"),
    ]
    assert "several sessions" in world.run("attach", "1", status=2).stderr


def test_a_reader_that_stops_early_gets_no_traceback(shared):
    session = shared.json(*shared.scripted(say("word " * 100_000)), "do it")["sessionId"]
    attached = shared.spawn("attach", session)
    attached.stdout.close()
    assert (attached.stderr.read(), attached.wait()) == ("", 141)
