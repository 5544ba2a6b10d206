"""One suite, in each backend mode."""

import asyncio
import json
import os
import threading
from dataclasses import dataclass
from unittest import mock

import pytest

from clined import Capabilities, ClineCore, ClinedError, ToolContext, ToolPolicy, tool
from clined.core.errors import ConfigError, HubUnavailableError, SessionNotFoundError, UsageError
from tests.support.model import KEY, call, say, shell
from tests.support.world import until

ASK = {"run_commands": {"auto_approve": False}}


@dataclass
class App:
    world: object
    mode: str
    remote: dict

    def connect(self, **options):
        return ClineCore.create("test", self.mode, **self.remote, **options)

    def script(self, *turns):
        model = self.world.scripted(*turns)[-1]
        return {"provider": "script", "model": model, "cwd": self.world.workspace}


@pytest.fixture(params=["auto", "hub", "remote", "local"])
def app(request, shared):
    remote = {"home": shared.paths.home}
    if request.param == "remote":
        made = shared.wire().call("token.create", name=f"sdk-{os.urandom(4).hex()}")
        remote = {"url": shared.record()["url"], "token": made["token"]}
    with mock.patch.dict(os.environ, shared.environment, clear=True):
        yield App(shared, request.param, remote)


def test_a_session_from_start_to_deletion(app):
    with app.connect() as core:
        assert core.client.is_local is (app.mode == "local")
        heard = []
        unsubscribe = core.subscribe(heard.append)
        started = core.start("first", **app.script(shell("echo ran >seen"), say("one"), say("two")))
        session = started.session_id
        assert (started.result.ok, started.result.text, started.result.iterations) == (
            True,
            "one",
            2,
        )
        assert app.world.words("seen") == ["ran"]
        assert "run.ended" in [record.event.kind for record in heard]
        assert (started.manifest.status, started.manifest.title) == ("completed", "first")
        assert len(json.loads(started.messages_path.read_text())["messages"]) == 4
        assert started.manifest_path.exists()

        unsubscribe()
        core.stop(session)
        assert core.send(session, "second").text == "two"
        assert [record.event.kind for record in heard].count("run.ended") == 1
        assert [m["role"] for m in core.read_messages(session)] == ["user", "assistant"] * 3
        assert session in [info.session_id for info in core.list()]
        assert core.get(session).cwd == str(app.world.workspace)
        assert (core.delete(session), core.delete(session), core.get(session)) == (
            True,
            False,
            None,
        )
        with pytest.raises(SessionNotFoundError):
            core.send(session, "third")


def test_a_key_a_history_and_usage(app):
    app.world.model.script = [say("unused"), say("one"), say("two")]
    history = [{"role": "user", "content": "earlier"}, {"role": "assistant", "content": "noted"}]
    # A hub on this machine takes the address and the key from the environment.
    given = {"api_key": KEY, "base_url": app.world.model.url} if app.mode == "remote" else {}
    with app.connect() as core:
        started = core.start(
            provider="anthropic", cwd=app.world.workspace, initial_messages=history, **given
        )
        assert started.result is None and started.manifest_path.exists()
        results = [core.send(started.session_id, "go") for _ in range(2)]
        assert [result.text for result in results] == ["one", "two"]
        total = core.get_accumulated_usage(started.session_id)
        assert total == results[0].usage + results[1].usage and total.input == 200


def test_custom_tools(app):
    @tool
    def add(a: int, context: ToolContext, b: int = 2) -> dict:
        """Add."""
        context.progress("working")
        return {"sum": a + b}

    async def broken() -> None:
        raise KeyError("nope")

    def selection() -> str:
        return "selected"

    turns = call("add", a=40), call("add", a="x"), call("broken"), call("editor_selection")
    lent = Capabilities(tools=[broken], offers={"editor-selection": selection})
    with app.connect(capabilities=lent) as core:
        heard = []
        core.subscribe(lambda record: heard.append(record.event))
        assert core.start("go", tools=[add], **app.script(*turns, say("done"))).result.ok
    good, invalid, raised, selected = (e.result.text for e in heard if e.kind == "tool.finished")
    assert (good, raised, selected) == ('{"sum":42}', "KeyError: 'nope'", "selected")
    assert "Expected `int`" in invalid
    assert [event.update for event in heard if event.kind == "tool.streamed"] == ["working"]


def test_policies_and_callbacks(app):
    def decide(approval):
        [command] = approval.input["commands"]
        return {"touch yes": True, "touch no": "not that one"}[command]

    lent = Capabilities(decide, ask_question=lambda question, options: options[1])
    turns = [shell(f"touch {name}") for name in ("yes", "no", "raises")]
    turns += [call("ask_question", question="Which?", options=["a", "b"]), call("editor"), say(".")]
    with app.connect(capabilities=lent, tool_policies=ASK) as core:
        off = {"editor": ToolPolicy(enabled=False)}
        started = core.start("go", tool_policies=off, **app.script(*turns))
    assert os.listdir(app.world.workspace) == ["yes"]
    denied, failed = started.result.denials
    assert "not that one" in denied.reason and "KeyError" in failed.reason
    *_, answer, editor = app.world.events(started.session_id, "tool.finished")
    assert answer.output == "b" and "no tool editor" in editor.error


def test_the_callback_decides_for_sub_agents_too(app):
    def answer(body):
        if len(body["messages"]) > 1:
            return say("done")
        lead = "delegate" in json.dumps(body["messages"])
        return (
            call("spawn_agent", systemPrompt="Help.", task="work") if lead else shell("touch made")
        )

    app.world.model.script = answer
    model = {"provider": "anthropic", "api_key": KEY, "base_url": app.world.model.url}
    with app.connect(capabilities=Capabilities(lambda approval: True), tool_policies=ASK) as core:
        result = core.start("delegate", cwd=app.world.workspace, **model).result
    assert (result.usage.input, os.listdir(app.world.workspace)) == (400, ["made"])


def test_without_a_callback_nothing_waits_for_one(app):
    with app.connect(tool_policies=ASK) as core:
        result = core.start("go", **app.script(shell("touch made"), say("gave up"))).result
    assert len(result.denials) == 1 and not os.listdir(app.world.workspace)


def test_an_abort_reaches_a_tool_and_those_who_wait(app):
    began, stopped = threading.Event(), threading.Event()

    def linger(context: ToolContext) -> None:
        began.set()
        context.cancelled.wait()
        stopped.set()

    async def scenario():
        async with app.connect() as core:
            session = (await core.start(tools=[linger], **app.script(call("linger")))).session_id
            queued = asyncio.Event()
            await core.subscribe(lambda r: getattr(r.event, "text", "") == "next" and queued.set())
            running = asyncio.create_task(core.send(session, "go"))
            await asyncio.to_thread(began.wait)
            waiting = asyncio.create_task(core.send(session, "next"))
            await queued.wait()
            assert await core.abort(session, "enough")
            await asyncio.to_thread(stopped.wait)
            return await running, await waiting

    running, waiting = asyncio.run(scenario())
    assert (running.finish_reason, running.text) == ("aborted", "Aborted: enough")
    assert (waiting.finish_reason, waiting.iterations) == ("aborted", 0)


def test_async_tools_run_on_the_applications_loop_and_steering_joins_the_run(app):
    async def scenario():
        began, steered = asyncio.Event(), asyncio.Event()

        async def pause() -> None:
            began.set()
            await steered.wait()

        async with app.connect() as core:
            script = app.script(call("pause"), say("both"))
            session = (await core.start(tools=[pause], **script)).session_id
            await core.subscribe(lambda r: getattr(r.event, "text", "") == "also" and steered.set())
            first = asyncio.create_task(core.send(session, "go"))
            await began.wait()
            return await core.send(session, "also", delivery="steer"), await first

    joined, first = asyncio.run(scenario())
    assert joined == first and first.text == "both"


def test_bad_settings_are_refused(app):
    with app.connect() as core:
        with pytest.raises(ConfigError, match="max_trns"):
            core.start(max_trns=3, **app.script())
        with pytest.raises(UsageError, match="autoaprove"):
            core.start(tool_policies={"*": {"autoaprove": False}}, **app.script())


def test_schedules(app):
    with app.connect() as core:
        fields = {"cron": "0 3 1 1 *", **app.script(shell("echo ran >seen"), say("done"))}
        if app.mode == "local":
            with pytest.raises(ClinedError, match="hub"):
                core.schedules.trigger(core.schedules.create("local", "go", **fields)["scheduleId"])
            return
        key = core.schedules.create(f"yearly-{app.mode}", "go", **fields)["scheduleId"]
        assert core.schedules.update(key, prompt="other")["prompt"] == "other"
        assert core.schedules.trigger(key)["status"] == "success"
        assert [run["status"] for run in core.schedules.executions(key)] == ["success"]
        assert not core.schedules.pause(key)["enabled"] and core.schedules.resume(key)["enabled"]
        assert core.schedules.get(key) in core.schedules.list()
        core.schedules.delete(key)
        assert key not in [schedule["scheduleId"] for schedule in core.schedules.list()]
    assert app.world.words("seen") == ["ran"]


def test_a_send_outlives_a_restart_of_the_hub_and_fails_once_it_is_disposed(world):
    gate = "touch began; until [ -e go ]; do sleep 0.02; done"
    script = App(world, "hub", {}).script(shell(gate), say("done"), shell("touch again; sleep 600"))
    world.run("hub", "start")

    def restart():
        until((world.workspace / "began").exists)
        world.run("hub", "restart")
        (world.workspace / "go").touch()
        until((world.workspace / "again").exists)
        core.dispose()

    with ClineCore.create(backend_mode="hub", home=world.paths.home) as core:
        heard = []
        core.subscribe(lambda record: heard.append(record.event))
        threading.Thread(target=restart, daemon=True).start()
        started = core.start("go", **script)
        assert started.result.text == "done"
        logged = world.events(started.session_id)
        assert heard[: len(logged)] == logged[: len(heard)]
        with pytest.raises(HubUnavailableError):
            core.send(started.session_id, "more")
