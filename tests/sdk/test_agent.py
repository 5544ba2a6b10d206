import asyncio
import json
import os
import threading
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from msgspec import Meta

from clined import Agent, AgentRuntime, Capabilities, Reply, Text, ToolUse, Usage, tool
from clined.core.errors import BusyError, MissingKeyError, TransientModelError, UsageError
from tests.support.model import KEY, call, say


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("CLINE_DIR", str(tmp_path / "home"))
    for name in ("CLINE_DATA_DIR", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)
    yield
    assert not os.listdir(tmp_path)  # no store


class Replies:
    """A prebuilt model. Each entry is a block, an error to raise, or a function to call."""

    def __init__(self, *entries):
        self.entries = list(entries)

    def complete(self, request, on_delta):
        entry = self.entries.pop(0)
        if isinstance(entry, Exception):
            raise entry
        return Reply([entry() if callable(entry) else entry], "end_turn", Usage(10, 5))

    def close(self):
        raise AssertionError("it belongs to the application")


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


ADD = ToolUse("1", "add", {"a": 40, "b": 2})


def test_a_provider_id_with_only_the_applications_tools(model):
    model.script = [call("add", a=40, b=2), say("42"), say("again")]
    agent = Agent(provider="anthropic", api_key=KEY, base_url=model.url, tools=[add])
    kinds = []
    agent.subscribe(lambda record: kinds.append(record.event.kind))
    assert agent.run("sum").text == "42"
    assert (model.tools(), model.results()) == (["add"], ["42"])
    assert "text.streamed" in kinds and kinds[-1] == "run.ended"
    assert agent.continue_("more").text == "again"
    assert (agent.snapshot().usage.input, len(agent.snapshot().messages)) == (300, 6)


def test_a_missing_key_is_refused_at_once():
    with pytest.raises(MissingKeyError):
        Agent(provider="anthropic")


def test_a_snapshot_goes_on_in_another_agent():
    first = AgentRuntime(model=Replies(ADD), tools=[add], max_turns=1)
    assert first.run("sum").finish_reason == "max_turns"
    second = AgentRuntime(model=Replies(Text("42")), tools=[add])
    with pytest.raises(UsageError):
        second.continue_()
    second.restore(json.loads(json.dumps(first.snapshot().messages)))
    assert second.continue_().text == "42"
    assert [m["content"][0]["type"] for m in second.snapshot().messages] == [
        *("text", "tool_use", "tool_result", "text")
    ]


def test_an_abort_does_not_wait_for_a_stuck_model_whose_late_reply_is_dropped():
    release, replied = threading.Event(), threading.Event()

    def stuck():
        with pytest.raises(BusyError):
            agent.run("meanwhile")
        agent.abort("enough")
        release.wait()
        replied.set()
        return Text("late")

    agent = Agent(model=Replies(stuck, lambda: release.set() or (replied.wait() and Text("fresh"))))
    assert agent.run("go").text == "enough"
    assert agent.run("again").text == "fresh"
    assert "late" not in json.dumps(agent.snapshot().messages)
    assert not agent.abort()


def test_a_time_limit_ends_a_stuck_tool():
    release = threading.Event()

    def stuck() -> None:
        release.wait()

    agent = Agent(model=Replies(ToolUse("1", "stuck", {})), tools=[stuck], timeout=0.05)
    assert agent.run("go").finish_reason == "timeout"
    release.set()


def test_a_passing_failure_is_retried_and_another_ends_the_run():
    agent = Agent(model=Replies(TransientModelError("busy"), Text("ok"), ValueError("bad")))
    assert agent.run("go").text == "ok"
    result = agent.run("again")
    assert (result.ok, result.text) == (False, "bad")


@pytest.mark.parametrize(
    ("said", "ran"), [(True, True), (False, False), ("yes", False), (1, False)]
)
def test_only_true_approves(said, ran):
    agent = Agent(
        model=Replies(ADD, Text("done")),
        tools=[add],
        tool_policies={"add": {"autoApprove": False}},
        capabilities=Capabilities(request_tool_approval=lambda approval: said),
    )
    agent.subscribe(lambda record: 1 / 0)
    assert bool(agent.run("go").denials) is not ran


def test_a_tool_can_end_the_run():
    agent = Agent(model=Replies(ADD), tools=[tool(ends_run=True)(add.function)])
    assert agent.run("go").text == "42"


def test_cancelling_the_task_aborts_the_run():
    async def scenario():
        began = asyncio.Event()

        async def linger() -> None:
            began.set()
            await asyncio.Event().wait()

        agent = Agent(model=Replies(ToolUse("1", "linger", {}), Text("back")), tools=[linger])
        task = asyncio.create_task(agent.aio.run("go"))
        await began.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return await agent.aio.continue_()

    assert asyncio.run(scenario()).text == "back"


def test_a_schema_comes_from_the_annotations():
    @dataclass
    class Point:
        x: int

    @tool(name="move", description="Moves.")
    def shift(to: Point, speed: Annotated[Literal["slow"], Meta(description="How.")] = "slow"):
        return to

    assert (shift.name, shift.schema["required"]) == ("move", ["to"])
    assert shift.schema["properties"]["to"]["properties"] == {"x": {"type": "integer"}}
    assert shift.schema["properties"]["speed"]["description"] == "How."
    assert shift(1) == 1
    with pytest.raises(UsageError, match="named"):
        tool(lambda *values: values)
