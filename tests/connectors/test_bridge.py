"""`clined connect`, through the executable, against mocks of the services."""

import contextlib

import pytest

from tests.support.cline_home import ClineHome
from tests.support.model import call, say, shell
from tests.support.world import until

on_telegram = pytest.mark.parametrize("chat", ["telegram"], indirect=True)
on_slack = pytest.mark.parametrize("chat", ["slack"], indirect=True)

HELD = "echo ran >> log; until [ -e go ]; do sleep 0.02; done"


def sessions(world):
    """Their ids, oldest first."""
    return sorted(row["sessionId"] for row in world.json("history"))


def prompts(world, session):
    return [event.text for event in world.events(session, "prompt.accepted")]


def test_a_thread_is_a_session_that_can_be_steered_aborted_and_left(world, chat, connect):
    connect(*world.scripted(shell(HELD), say("Steered."), shell("echo again >> log; sleep 99")))
    chat.write("compare a < b && c")
    until(lambda: world.words("log"))
    chat.write("and mind the tests")
    [session] = sessions(world)
    until(lambda: len(prompts(world, session)) == 2)
    (world.workspace / "go").touch()
    assert chat.seen("Steered.").thread == chat.thread
    assert prompts(world, session) == ["compare a < b && c", "and mind the tests"]
    assert len(world.events(session, "run.started")) == 1

    chat.write("go on")
    until(lambda: "again" in world.words("log"))
    chat.write("/abort")
    chat.seen("Aborted.")
    chat.write("!new")
    chat.write("/tmp is full")
    until(lambda: len(chat.posts) == 4)
    assert [prompts(world, later) for later in sessions(world)[1:]] == [["/tmp is full"]]
    assert chat.texts()[2:] == ["Your next message starts a new session.", "Steered."]


def test_only_listed_users_give_prompts_approvals_and_answers(world, chat, connect):
    question = call("ask_question", question="Which colour?", options=["red", "blue"])
    script = shell("echo one >> log"), shell("echo two >> log"), question, question, say("Done!")
    connector = connect(*world.scripted(*script), "--auto-approve", "false")
    chat.write("a stranger's prompt", user=chat.stranger)
    chat.write("begin")
    first = chat.seen("$ echo one >> log")
    approve, deny = first.buttons["Approve"], first.buttons["Deny"]
    chat.press(first, approve, user=chat.stranger)
    chat.press(first, deny)
    second = chat.seen("$ echo two >> log")
    assert first.text.endswith("Denied.") and not first.buttons
    chat.press(second, second.buttons["Approve"])
    asked = chat.seen("Which colour?")
    chat.press(asked, asked.buttons["2. blue"])
    until(lambda: len(chat.posts) == 4)
    chat.write("mauve", user=chat.stranger)
    chat.write("green, please")
    chat.seen("Done!")
    chat.press(first, approve)
    chat.seen("no longer open")

    [session] = sessions(world)
    verdicts = [(e.approved, e.text) for e in world.events(session, "approval.resolved")]
    assert verdicts == [(False, ""), (True, ""), (True, "blue"), (True, "green, please")]
    assert (prompts(world, session), world.words("log")) == (["begin"], ["two"])
    connector.terminate()
    assert connector.communicate()[1].count(f"ignored user {chat.stranger}") == 1
    assert connector.returncode == 0


def test_nothing_is_lost_or_run_twice_across_restarts(world, chat, connect):
    flags = world.scripted(shell(HELD), say("First."), say("Second."), say("Third."))
    connector = connect(*flags)
    chat.write("one")
    until(lambda: world.words("log"))
    connector.kill()
    connector.wait()
    (world.workspace / "go").touch()
    [session] = sessions(world)
    until(lambda: world.events(session, "run.ended"))
    chat.deliver_again()
    chat.write("two")
    connector = connect(*flags)
    chat.seen("Second.")

    world.run("hub", "stop")
    chat.write("three")
    until(lambda: not chat.unconfirmed)  # now only the connector has it
    world.run("hub", "start")
    chat.seen("Third.")
    assert chat.texts() == ["First.", "Second.", "Third."]
    assert (prompts(world, session), world.words("log")) == (["one", "two", "three"], ["ran"])


@on_telegram
def test_a_message_and_a_button_outlive_both_connector_and_hub(world, chat, connect):
    flags = *world.scripted(shell("echo ran >> log"), say("Ran.")), "--auto-approve", "false"
    connect(*flags)
    world.run("hub", "stop")
    chat.write("begin")
    until(lambda: not chat.unconfirmed)
    world.home.kill_everything()
    connector = connect(*flags)
    asked = chat.seen("$ echo ran")
    connector.terminate()
    connector.wait()
    world.home.kill_everything()
    chat.press(asked, asked.buttons["Approve"])
    connect(*flags)
    chat.seen("Ran.")
    assert world.words("log") == ["ran"] and asked.text.endswith("Approved.")


def test_a_long_reply_stays_text_and_arrives_whole_through_refusals(world, chat, connect):
    text = "<!channel> 😀 @everyone <b>*x*</b> <https://example.invalid|y> &amp;\n" * 70
    connect(*world.scripted(say(text + "The end.")))
    chat.failures = [400, 429, 502]
    chat.write("/help")  # its reply is refused for good, and holds up nothing
    chat.write("talk")
    chat.seen("The end.")
    assert len(chat.posts) == 2 and "".join(chat.texts()) == text + "The end."


def test_schedules_post_their_results(world, chat, connect):
    flags = world.scripted(say("All is well."))
    connector = connect(*flags)
    chat.write("/schedule 61 * * * * never")
    chat.write("/schedule 0 9 1 1 * check the builds")
    schedule = chat.seen("Scheduled: check the builds").text.split()[4].rstrip(",")
    assert chat.posts[0].text.startswith("That did not work")
    chat.write(f"/schedule trigger {schedule[-5:]}")
    assert "All is well." in chat.seen("check the builds: completed").text
    connector.terminate()
    connector.wait()

    elsewhere = {"telegram": "-500:7", "slack": "C500"}[chat.name]
    with contextlib.closing(ClineHome(world.paths.data, world.workspace)) as cline:
        cline.session("old", metadata={"scheduleId": "sched_old"})
        delivery = {"adapter": chat.name, "threadId": elsewhere}
        cline.schedule("sched_old", title="Other, in Cline", metadata_json={"delivery": delivery})
        world.run("import")
    for name, bot in (("Other", "other_bot"), ("Digest", "@Test_Bot")):
        delivery = "--delivery-bot", bot, "--delivery-thread", f"{chat.name}:{elsewhere}"
        world.run("schedule", "create", name, "--cron=@yearly", "--prompt=x", *flags, *delivery)
        world.run("schedule", "trigger", name)
    connect(*flags)
    assert chat.seen("Digest: completed").thread == elsewhere
    chat.write(f"/schedule delete {schedule}")
    chat.write("/schedule")
    chat.seen("No schedule posts here")
    assert not any("Other" in text for text in chat.texts())


def test_tokens_reach_no_run_no_file_and_no_output(world, chat, connect):
    token = next(iter(chat.tokens.values()))
    flags = world.scripted(shell("env > environment"), say("Listed."))
    connector = connect(*flags, env=chat.tokens | {"COPY": f"x{token}", "KEPT": "yes"})
    chat.write(f"my token is {token}")
    chat.seen("Listed.")
    connector.terminate()
    files = [f for f in (*world.home.root.rglob("*"), *world.workspace.iterdir()) if f.is_file()]
    written = b"".join(file.read_bytes() for file in files).decode("latin-1")
    assert "KEPT=yes" in written and "my token is [masked]" in written
    written += "".join(connector.communicate())
    assert not any(secret in written for secret in chat.tokens.values())


def test_a_refused_token_ends_it_with_one_line(world, chat):
    for variable, token in chat.tokens.items():
        wrong = chat.tokens | {variable: f"{token}x"}
        told = world.run("connect", chat.name, *world.scripted(), env=wrong, status=2).stderr
        assert "refused" in told.splitlines()[-1] and token not in told


@on_telegram
def test_settings_and_a_private_file_are_enough(world, chat, connect):
    def refusal(**options):
        return world.run("connect", "telegram", *world.scripted(), status=2, **options).stderr

    assert "is missing" in refusal()
    (file := world.paths.settings / "telegram-bot.token").touch(0o644)
    file.write_text(f"\ufeff{chat.tokens['TELEGRAM_BOT_TOKEN']}\r\n")
    file.chmod(0o644)
    assert "chmod 600" in refusal()
    file.chmod(0o600)
    (world.workspace / "telegram.py").write_text("raise ImportError")
    assert "clined[telegram]" in refusal(env={"PYTHONPATH": str(world.workspace)})

    (project := world.workspace / "project").mkdir()
    world.run("config", "set", "chat.telegram.allowed_users", f"[{chat.owner}]")
    world.run("config", "set", "chat.telegram.cwd", project)
    connect(*world.scripted(shell("touch here"), say("There.")), allowed=False, env={})
    chat.write("go")
    chat.seen("There.")
    assert (project / "here").exists()
    assert "connected already" in refusal()


@on_telegram
def test_nobody_is_allowed_at_first(world, chat, connect):
    connector = connect(*world.scripted(say("Hello.")), allowed=False)
    chat.write("hello")
    assert f"ignored user {chat.owner}" in connector.stderr.readline()
    assert not sessions(world) and not chat.posts


@on_telegram
def test_in_a_group_each_topic_is_a_session_and_chatter_is_ignored(world, chat, connect):
    connect(*world.scripted(say("Hello."), say("Again.")))
    chat.write("lunch, anyone?", thread="-500:7")
    chat.write("/new@other_bot", thread="-500:7")
    chat.write("@Test_Bot first", thread="-500:7")
    replied_to = {"message_id": 1, "date": 1, "chat": {"id": -500, "type": "supergroup"}}
    chat.write("second", thread="-501:8", reply_to_message=replied_to | {"from": chat.bot})
    chat.write("/whereami@test_bot", thread="-502")
    chat.write(None, photo=[{"file_id": "f", "file_unique_id": "u", "width": 1, "height": 1}])
    until(lambda: len(chat.posts) == 4)
    assert {post.thread: post.text[:21] for post in chat.posts} == {
        "-500:7": "Hello.",
        "-501:8": "Hello.",
        "-502": "Thread: telegram:-502",
        chat.thread: "Only text reaches the",
    }
    assert [prompts(world, session) for session in sessions(world)] == [["first"], ["second"]]


@on_slack
def test_a_mention_opens_a_thread_whose_missed_messages_are_fetched(world, chat, connect):
    flags = world.scripted(*[say("Noted.")] * 4)
    connector = connect(*flags)
    chat.write("lunch, anyone?", thread="C100")
    chat.write(f"{chat.mention} from another app", thread="C100", bot_id="B1")
    thread = chat.write(f"{chat.mention} one", thread="C100")
    assert chat.seen("Noted.").thread == thread
    [session] = sessions(world)

    chat.write("two", thread=thread, missed=True)
    chat.tell({"type": "disconnect", "reason": "refresh_requested"})
    until(lambda: len(chat.posts) == 2)
    chat.push("slash_commands", {"command": "/new"})
    until(lambda: any("!help" in str(answer) for answer in chat.answers))
    connector.terminate()
    connector.wait()

    chat.write("three", thread=thread, missed=True)
    chat.write("four", thread=thread, missed=True)
    chat.write(f"{chat.mention} elsewhere", thread="C100", missed=True)
    connect(*flags)
    until(lambda: len(chat.posts) >= 4 and len(sessions(world)) == 2)
    found = [prompts(world, each) for each in sessions(world)]
    assert found == [["one", "two", "three", "four"], ["elsewhere"]]
    assert sessions(world)[0] == session


@on_telegram
def test_a_draining_hub_gets_its_answers_at_once_and_its_prompts_later(world, chat, connect):
    script = shell("true"), say("First."), say("Second.")
    connect(*world.scripted(*script), "--auto-approve", "false")
    chat.write("one")
    asked = chat.seen("$ true")
    wire = world.wire()
    wire.call("hub.drain", draining=True)
    chat.write("two")
    chat.press(asked, asked.buttons["Approve"])
    chat.seen("First.")
    [session] = sessions(world)
    assert prompts(world, session) == ["one"]
    wire.call("hub.drain", draining=False)
    chat.seen("Second.")


@on_slack
def test_a_schedule_asks_in_its_channel_and_says_when_it_cannot_start(world, chat, connect):
    flags = world.scripted(shell("true"), say("Fine."))
    connect(*flags)
    (folder := world.workspace / "project").mkdir()
    creation = "schedule", "create", "Nightly", "--cron=@yearly", "--prompt=x", *flags
    world.run(*creation, "--workspace", folder, "--auto-approve=false", "--delivery-thread=C500")
    world.run("schedule", "trigger", "Nightly", "--no-wait")
    asked = chat.seen("Nightly asks for approval")
    chat.press(asked, asked.buttons["Approve"])
    assert chat.seen("Nightly: completed").thread == "C500"
    folder.rmdir()
    world.run("schedule", "trigger", "Nightly", status=None)
    assert "is not a directory" in chat.seen("Nightly: could not start").text
