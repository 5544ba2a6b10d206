import json
import re
import signal
import threading

from tests.support.model import call, say, shell
from tests.support.tty import CTRL_C, CTRL_D, CTRL_R, ENTER, ESCAPE, TAB, UP

ASK = ("--auto-approve", "false")
HOLD = shell("echo held; until [ -e go ]; do sleep 0.02; done")


def session_of(terminal):
    """Leave, and read the way back."""
    assert terminal.type(CTRL_D).ended() == 0
    return re.search(r"Come back with `clined attach (\w+)`", terminal.text())[1]


def test_a_conversation_streams_shows_diffs_and_can_be_resumed(shared, tty):
    gate = threading.Event()
    shared.model.script = [
        say("# Plan\n\nFirst **this**.", pieces=["# Plan\n\nFirst **th", "is**."], gate=gate),
        call("editor", path="a.py", new_text="x = 1\n"),
        say("Made `a.py`."),
    ]
    terminal = tty(shared).ready().enter("think").expect("First **th")
    gate.set()
    terminal.expect("completed").idle().enter("write").expect("completed", 2).idle()
    text = terminal.text()
    assert "> think\n\nPlan\n\nFirst this.\n" in text
    assert "● edit a.py" in text and "  +x = 1\n\nMade a.py." in text
    assert re.fullmatch(r"act · claude\S+ · \S+ in, \S+ out · \$0\.\d+", text.split("\n")[-1])
    assert b"\x1b[?1049h" not in terminal.raw  # the alternate screen has no scrollback

    again = tty(shared, "--id", session_of(terminal)).expect("Made a.py.").ready()
    assert again.text().count("First this.") == 1
    again.type(UP).expect("─\n> write")
    again.type(CTRL_C).expect("─\n>\n").type(CTRL_R, "thi").expect("─\n> think")


def test_deleting_a_session_takes_its_prompts_out_of_the_input_history(world, tty):
    flags = world.scripted(say("done"))
    _, secret, _ = (world.json(*flags, p)["sessionId"] for p in ("a b", "hush hush", "c " * 5001))
    tty(world, *flags).ready().type(UP).expect("─\n> hush hush")
    world.run("history", "delete", secret)
    tty(world, *flags).ready().type(UP).expect("─\n> a b")


def test_typing_during_a_run_steers_or_queues(shared, tty):
    shared.model.script = [HOLD, say("steered"), say("queued one done")]
    terminal = tty(shared, "-i", "begin").expect("\n  held")
    terminal.type("later", TAB).enter("sooner").expect("waiting: sooner").expect("waiting: later")
    (shared.workspace / "go").touch()
    text = terminal.expect("queued one done").expect("completed", 2).text()
    places = [text.index(part) for part in ("> sooner", "steered", "completed", "> later")]
    assert places == sorted(places)


def test_what_is_typed_ahead_answers_nothing(shared, tty):
    gate = threading.Event()
    shared.model.script = [
        say("So", pieces=["S", "o"], gate=gate, calls=shell("echo a >> fx").calls),
        shell("echo b >> fx"),
        call("ask_question", question="Which?", options=["red", "blue"]),
        say("done"),
    ]
    terminal = tty(shared, *ASK, "-i", "do it").expect("working").type("y").expect("> y")
    gate.set()
    terminal.expect("$ echo a >> fx").expect("clear your message").type(ENTER)
    terminal.expect("answers nothing").expect("Allow?")
    assert not shared.words("fx")
    terminal.enter("perhaps").expect("Answer y, n").type(CTRL_C).enter("y")
    terminal.expect("$ echo b >> fx").expect("Allow?").enter("n too risky")
    terminal.expect("2. blue").expect("Answer:").enter("2").expect("completed")
    assert shared.words("fx") == ["a"]
    assert shared.model.results()[1:] == ["The user denied this call. too risky", "blue"]


def test_an_answer_does_not_pass_to_the_next_request(shared, tty):
    shared.model.script = [shell("echo a >> fx"), shell("echo b >> fx")]
    session = shared.zen(*ASK, "do it")
    terminal = tty(shared, "attach", session).expect("Allow?").type("y").expect("reason] y")
    shared.run("deny", session)
    terminal.expect("$ echo b").type(ENTER).expect("settled while you typed").expect("Allow?")
    assert not shared.words("fx")
    terminal.type(ESCAPE).expect("Aborted")


def test_control_sequences_never_reach_the_terminal(shared, tty):
    pieces = ["a\x1b", "]0;title\x07 \x9b31m &#x202e; [x](http://h/\x1b[9m) List<T>"]
    shared.model.script = [
        say("".join(pieces), pieces=pieces, calls=shell(r"printf 'b\033]52;c;eA==\007c'").calls),
        call("editor", path="a", new_text="safe\r\x1b[2Khidden"),
    ]
    terminal = tty(shared, *ASK, "-i", "go").expect("Allow?").enter("y")
    terminal.expect(r"+safe\r\x1b[2Khidden").expect("List<T>").expect("\n  bc")
    for forbidden in ("\x1b]", "\x07", "\x9b", "\u202e", "\x1b[9m"):
        assert forbidden.encode() not in terminal.raw
    terminal.type(CTRL_C).expect("Aborted")


def test_commands(shared, tty):
    shared.git("init")
    (flows := shared.workspace / ".cline" / "workflows").mkdir(parents=True)
    (flows / "ship.md").write_text("Ship it carefully.")
    shared.model.script = [call("editor", path="a.txt", new_text="a\n"), say("shipped")]
    terminal = tty(shared).ready().type("/he", TAB).expect("> /help").type(ENTER)
    terminal.expect("Call a workflow").enter("/undo").expect("nothing has run")
    terminal.enter("/plan").expect("\nplan · ").enter("/act").expect("\nact · ")
    terminal.enter("/model claude-haiku-4-5").expect("· claude-haiku-4-5 ·")
    terminal.enter("/settings max-turns lots").expect("max_turns`")
    terminal.enter("/ship now").expect("completed").idle()
    assert shared.model.requests[0]["model"] == "claude-haiku-4-5"
    assert "Ship it carefully." in str(shared.model.requests[0]["messages"])
    terminal.enter("/undo").expect("Undone")
    assert not (shared.workspace / "a.txt").exists()
    terminal.enter("/team").expect("has no team")
    terminal.enter("/settings max_cost 2").enter("/plan").expect("\nplan · ")

    again = tty(shared, "attach", session_of(terminal)).expect("\nplan · claude-haiku-4-5")
    again.enter("/settings").expect("max_cost         2")
    assert again.enter("/detach").ended() == 0


def test_it_outlives_the_hub_and_the_run_outlives_it(world, tty):
    script = world.scripted(HOLD, say("all done"))
    world.run("hub", "start")
    first = tty(world, *script, "-i", "begin").expect("\n  held")
    second = tty(world, "attach", "--observe").expect("also here: terminal")
    first.expect("also here: observer")
    second.enter("hello").expect("can only watch")
    world.run("hub", "restart")
    third = tty(world, "attach").expect("observer").expect("terminal")
    assert third.type(CTRL_C).ended() == 0
    assert "The run goes on." in third.text()
    first.hang_up()
    assert first.process.wait() == 128 + signal.SIGHUP
    (world.workspace / "go").touch()
    assert second.expect("completed").text().count("all done") == 1

    world.run(*world.scripted(say("other")), "another task")
    chooser = tty(world, "attach").expect("another task").expect("Attach to")
    chooser.enter("2").expect("all done")
    assert "several sessions fit" in world.run("attach", status=2).stderr


def test_a_long_history_begins_at_its_recent_turns(shared, tty):
    history = [
        {"role": ("user", "assistant")[n % 2], "content": f"message {n}."} for n in range(200)
    ]
    session = shared.wire().create(shared.creation(), initialMessages=history)
    text = tty(shared, "attach", session).expect("message 199.").text()
    assert "earlier turns are left out" in text
    assert re.findall(r"message (\d+)", text) == [str(n) for n in range(150, 200)]
    tty(shared, "attach", session, "--since", "0").expect("message 0.")


def test_an_offer_is_served_from_the_terminal(shared, tty):
    shared.model.script = [say("hello"), call("run_tests"), say("passed")]
    session = shared.json("say hello")["sessionId"]
    terminal = tty(shared, "attach", session, "--offer", "run-tests=echo ran >> fx").ready()
    terminal.enter("test it").expect("running here: echo ran").expect("completed", 2)
    assert shared.words("fx") == ["ran"]


def test_a_remote_terminal_answers_a_childs_request(shared, tty, tmp_path):
    made = shared.json("hub", "token", "create", "terminal")
    url = made["remoteUrl"] or shared.record()["url"]
    turns = [
        {"tools": [{"name": "spawn_agent", "input": {"systemPrompt": "Help.", "task": "write"}}]},
        {"agent": "?*", "tools": [{"name": "run_commands", "input": {"commands": ["echo x >fx"]}}]},
        {"agent": "?*", "text": "written"},
        {"text": "done"},
    ]
    (script := tmp_path / "script.json").write_text(json.dumps(turns))
    flags = "--remote", url, "-c", shared.workspace, "-P", "script", "-m", script, *ASK
    laptop = {"CLINE_HUB_TOKEN": made["token"], "HOME": str(tmp_path)}
    terminal = tty(shared, *flags, "-i", "go", env=laptop).expect("Allow?").enter("y")
    terminal.expect("] Needs approval\n  $ echo x >fx\n\n─").expect("Allow?").enter("y")
    terminal.expect("completed ·").idle().enter("/undo").expect("no changes to undo")
    assert shared.words("fx") == ["x"]
    assert terminal.type(CTRL_D).ended() == 0
    assert f"clined --remote {url} attach" in terminal.text()


def test_what_is_typed_while_the_hub_is_away_is_sent_when_it_is_back(world, tty):
    terminal = tty(world, *world.scripted(say("one"), say("two")), "-i", "go").expect("completed")
    world.run("hub", "stop")
    terminal.enter("more").expect("lost the hub")
    world.run("hub", "start")
    assert terminal.expect("the hub is back").expect("completed", 2).text().count("> more") == 1


def test_it_works_without_a_hub(world, tty):
    terminal = tty(world, *world.scripted(say("one"), say("two")), "--backend", "local")
    terminal.ready().enter("first").expect("completed").enter("second").expect("completed", 2)
    assert "two" in world.run("history", "show", session_of(terminal)).stdout
    assert not world.paths.record.exists()


def test_without_a_terminal_it_is_refused(shared):
    assert "needs a terminal" in shared.run("-i", "do it", status=2).stderr
