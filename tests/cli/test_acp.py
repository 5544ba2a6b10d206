import asyncio
import base64
import contextlib
import functools
import io
import json
import sys
import threading
from pathlib import Path

import acp
import pytest
from acp import schema
from PIL import Image

from tests.support.model import KEY, Failure, call, say, shell
from tests.support.world import EXECUTABLE, until

HOLD = shell("echo held; until [ -e go ]; do sleep 0.02; done")


class Editor:
    """The official library's client."""

    def __init__(self, world, choices):
        self.world, self.choices = world, list(choices)
        self.updates, self.asked = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append(tool_call)
        if not self.choices:
            await asyncio.Future()
        kind = self.choices.pop(0)
        [chosen] = [option.option_id for option in options if option.kind == kind]
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(option_id=chosen))

    async def new(self, servers=()):
        cwd = str(self.world.workspace)
        self.state = await self.agent.new_session(cwd=cwd, mcp_servers=list(servers))
        self.id = self.state.session_id

    async def load(self, session_id):
        self.id, cwd = session_id, str(self.world.workspace)
        self.state = await self.agent.load_session(cwd=cwd, session_id=session_id, mcp_servers=[])

    async def prompt(self, text, *more):
        blocks = [schema.TextContentBlock(text=text), *more]
        return (await self.agent.prompt(session_id=self.id, prompt=blocks)).stop_reason

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(getattr(update.content, "text", "") for update in self.of(kind))

    async def sees(self, words):
        await asyncio.to_thread(until, lambda: words in str(self.updates + self.asked), words)


@contextlib.asynccontextmanager
async def opened(world, *flags, choices=(), env=None):
    editor = Editor(world, choices)
    environment = world.environment | (env or {})
    spawned = acp.spawn_agent_process(editor, EXECUTABLE, "--acp", *flags, env=environment)
    async with spawned as (editor.agent, editor.process):
        editor.hello = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        yield editor


def on_a_loop(test):
    return functools.wraps(test)(lambda **fixtures: asyncio.run(test(**fixtures)))


@on_a_loop
async def test_a_session_streams_asks_and_loads_again(shared):
    gate = threading.Event()
    shared.model.script = [
        say(
            "Hello",
            pieces=["Hel", "lo"],
            gate=gate,
            calls=shell("echo no >> fx").calls,
        ),
        call("editor", path="a.py", new_text="x = 1\n"),
        call("editor", path="a.py", old_text="1", new_text="2"),
        say(" done", thinking="hm"),
    ]
    async with opened(shared, choices=["reject_once", "allow_always"]) as editor:
        assert editor.hello.agent_capabilities.load_session
        await editor.new()
        turn = asyncio.create_task(editor.prompt("do it"))
        await editor.sees("Hel")
        gate.set()
        assert await turn == "end_turn"
        assert (editor.text(), editor.text("agent_thought_chunk")) == ("Hello done", "hm")
        assert [asked.title for asked in editor.asked] == ["$ echo no >> fx", "edit a.py"]
        assert not editor.of("user_message_chunk") and not shared.words("fx")
        assert (shared.workspace / "a.py").read_text() == "x = 2\n"
        ends = {update.tool_call_id: update for update in editor.of("tool_call_update")}
        assert [end.status for end in ends.values()] == ["failed", "completed", "completed"]
        [diff] = list(ends.values())[-1].content
        assert (diff.path, diff.old_text, diff.new_text) == (f"{shared.workspace}/a.py", "1", "2")

        calls, editor.updates = editor.of("tool_call"), []
        [listed] = (await editor.agent.list_sessions(cwd=str(shared.workspace))).sessions
        await editor.load(listed.session_id)
        assert (editor.text("user_message_chunk"), editor.text()) == ("do it", "Hello done")
        assert editor.of("tool_call") == calls and len(editor.asked) == 2


@on_a_loop
async def test_the_run_outlives_the_editor_and_the_hub(world):
    script = world.scripted(HOLD, shell("echo x >> fx"), say("done"))
    async with opened(world, *script, choices=["allow_once"]) as first:
        await first.new()
        turn = asyncio.create_task(first.prompt("do it"))
        await first.sees("```\\nheld")
        turn.cancel()
    assert first.process.returncode == 0
    (world.workspace / "go").touch()
    world.run("wait", first.id, status=4)
    async with opened(world) as second:
        await second.load(first.id)
        await asyncio.to_thread(until, lambda: second.asked)
        world.run("hub", "restart")
        world.run("approve", first.id)
        await second.sees("text='done'")
    assert world.words("fx") == ["x"] and len(second.asked) == 1


@on_a_loop
async def test_questions_cancels_and_failures(shared):
    shared.model.script = [
        call("ask_question", question="Which?", options=["red", "blue"]),
        HOLD,
        Failure(400, "no such thing"),
    ]
    async with opened(shared, "--auto-approve", "true") as editor:
        await editor.new()
        assert await editor.prompt("ask me") == "end_turn"
        assert "Which?\n  1. red\n  2. blue" in editor.text()
        turn = asyncio.create_task(editor.prompt("2"))
        await editor.sees("```\\nheld")
        assert shared.model.results() == ["blue"]
        await editor.agent.cancel(session_id=editor.id)
        assert await turn == "cancelled"
        with pytest.raises(acp.RequestError, match="no such thing"):
            await editor.prompt("again")
        with pytest.raises(acp.RequestError, match="no session"):
            await editor.load("nothing")
        with pytest.raises(acp.RequestError, match="absolute"):
            await editor.agent.new_session(cwd="here", mcp_servers=[])


@on_a_loop
async def test_modes_images_files_and_the_environment(shared):
    shared.model.script = [say("seen"), say("again")]
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")
    data = base64.b64encode(picture.getvalue()).decode()
    file = schema.TextResourceContents(uri="file:///src/a%20b.py", text="unsaved = True")
    variables = {"CLINE_PROVIDER": "anthropic", "CLINE_MODEL": "claude-haiku-4-5"}
    variables |= {"CLINE_API_KEY": KEY, "ANTHROPIC_API_KEY": ""}
    async with opened(shared, env=variables) as editor:
        await editor.new()
        assert [mode.id for mode in editor.state.modes.available_modes] == ["plan", "act"]
        await editor.agent.set_session_mode(session_id=editor.id, mode_id="plan")
        await editor.prompt(
            "look at",
            schema.EmbeddedResourceContentBlock(resource=file),
            schema.ImageContentBlock(data=data, mime_type="image/png"),
        )
        await editor.agent.set_config_option(session_id=editor.id, config_id="mode", value="act")
        await editor.prompt("go on")
        with pytest.raises(acp.RequestError, match="mode"):
            await editor.agent.set_session_mode(session_id=editor.id, mode_id="wild")
    planning, acting = shared.model.requests
    assert planning["model"] == "claude-haiku-4-5"
    sent = json.dumps(planning["messages"])
    assert all(part in sent for part in ("look at /src/a b.py", "unsaved = True", data))
    offered = ({tool["name"] for tool in request["tools"]} for request in (planning, acting))
    assert ["editor" in names for names in offered] == [False, True]


@on_a_loop
async def test_the_key_does_not_go_to_another_provider(shared):
    shared.model.script = [say("hello")]
    session = shared.json("say hello")["sessionId"]
    variables = {"CLINE_PROVIDER": "openai", "CLINE_MODEL": "other", "CLINE_API_KEY": KEY}
    async with opened(shared, env=variables | {"ANTHROPIC_API_KEY": ""}) as editor:
        await editor.load(session)
        with pytest.raises(acp.RequestError, match="no API key for anthropic"):
            await editor.prompt("go on")


def test_without_the_library_it_says_what_to_install(shared, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['acp'] = None")
    done = shared.run("--acp", env={"PYTHONPATH": str(tmp_path)}, status=2)
    assert done.stderr == "clined: --acp needs agent-client-protocol: pip install 'clined[acp]'\n"


def test_it_ends_when_no_editor_is_there(shared):
    assert "must be pipes" in shared.run("--acp", status=2).stderr
    assert shared.run("--acp", input="").stdout == ""


@on_a_loop
async def test_the_editors_mcp_servers_are_used_and_never_logged(shared):
    shared.model.script = [call("sums__add", a=2, b=3), say("done")]
    token = schema.EnvVariable(name="API_TOKEN", value="editor-held-token")
    script = str(Path(__file__).parents[1] / "support" / "mcp_server.py")
    servers = [
        schema.McpServerStdio(
            name="sums", command=sys.executable, args=[script, "stdio"], env=[token]
        ),
        schema.HttpMcpServer(type="http", name="odd", url="nowhere", headers=[]),
    ]
    async with opened(shared, "--auto-approve", "true") as editor:
        await editor.new(servers)
        assert await editor.prompt("add them") == "end_turn"
    [result] = shared.events(editor.id, "tool.finished")
    assert result.output == "5"
    assert "odd: its `url` must start" in shared.events(editor.id, "noticed")[0].text
    assert token.value not in str(shared.events(editor.id))
