"""Limits and waits, through the real executable."""

import contextlib
import json

import pytest
from freezegun import freeze_time

from clined.core.endings import limit_reached
from clined.core.events.run import Ending, RunLimited
from clined.core.run import Run
from clined.core.spec import RunSpec
from clined.store.log import Log
from tests.support.cast import calls, cast, spawn
from tests.support.clockwork import Clockwork
from tests.support.files import write
from tests.support.model import KEY, MODEL, Failure, call, say, shell
from tests.support.platforms import Chat
from tests.support.world import until


def paid(world, *costs, command="echo {n} >> ran"):
    """Flags for a model whose turns cost `costs`. Each but the last runs a command."""
    flags = world.scripted()
    turns = [
        {
            "cost": cost,
            "tools": [{"name": "run_commands", "input": {"commands": [command.format(n=n)]}}],
        }
        for n, cost in enumerate(costs)
    ]
    turns[-1] |= {"tools": [], "text": "done"}
    with open(flags[-1], "w") as script:
        json.dump(turns, script)
    return flags


@pytest.fixture
def chat(world):
    """The default provider: a server whose prices are unknown."""
    with contextlib.closing(Chat()) as server:
        world.run("auth", "openai", "-m", "local-model", "-b", server.url, "-k", KEY)
        yield server
    assert not server.refusals


def test_a_run_stopped_by_its_cost_can_be_continued(shared):
    result = shared.json(*paid(shared, 1, 1, 1, 1), "--max-cost", 1.5, "work", status=3)

    assert (result["text"], shared.words("ran")) == (
        "Stopped at $2.0000, with a limit of $1.5 (--max-cost).",
        ["0", "1"],
    )
    assert shared.json("--id", result["sessionId"], "--max-cost", 5, "go on")["text"] == "done"


def test_an_unknown_price_is_shown_as_such_and_refuses_a_limit(world, chat):
    refused = world.run("--max-cost", 1, "do work", status=2)
    assert "the price of local-model is unknown" in refused.stderr
    assert "is unknown" in world.run("--zen", "--max-cost", 1, "do work", status=2).stderr
    assert chat.requests == []

    shown = world.run("do work").stderr
    assert "cost unknown" in shown and "$" not in shown
    assert world.json("do work")["usage"]["costUnknown"] is True
    for report in ("history", "usage"):
        assert "unknown" in world.run(report).stdout.splitlines()[1]


def test_the_daily_cap_outlasts_the_hub_and_the_sessions_that_reached_it(world):
    world.write_settings("clined.toml", "[budget]\ndaily_cost = 2.5")
    first = world.json(*paid(world, 1), "work")
    stopped = world.json("--backend", "local", *paid(world, 1, 1, 1), "work", status=3)
    assert "$3.0000 spent today" in stopped["text"]
    assert world.words("ran") == ["0", "1"]
    wire = world.wire()
    for result in (first, stopped):
        wire.call("session.delete", sessionId=result["sessionId"])

    assert world.json(*paid(world, 1), "work", status=3)["iterations"] == 0
    world.run("hub", "restart")
    assert world.json(*paid(world, 1), "work", status=3)["iterations"] == 0
    world.write_settings("clined.toml", "[budget]\ndaily_cost = 10")
    world.run(
        "--id",
        world.json(*paid(world, 1, 1), "--max-turns", 1, "work", status=3)["sessionId"],
        "--max-turns",
        9,
        "on",
    )


def test_the_daily_cap_stops_other_runs_without_cutting_off_their_tools(world):
    world.write_settings("clined.toml", "[budget]\ndaily_cost = 1")
    slow = "echo began >> ran; until [ -e go ]; do sleep 0.05; done; echo ended >> ran"
    other = world.zen(*paid(world, 0, 1, command=slow), "work")
    until(lambda: world.words("ran"))

    assert world.json(*paid(world, 1), "work")["text"] == "done"
    (world.workspace / "go").touch()

    world.run("wait", other, status=3)
    assert world.words("ran") == ["began", "ended"]
    assert len(world.events(other, "turn.started")) == 1


def test_a_child_counts_once_towards_the_daily_cap_and_is_held_to_it(world):
    prices = f"[models.{MODEL}]\nprice = {{ input = 10000, output = 0 }}"  # $1 a call
    world.write_settings("clined.toml", f"[budget]\ndaily_cost = 3.5\n{prices}")
    cast(world.model, lead=[calls(spawn("child"))], child=[shell(f"echo {n}") for n in range(9)])

    result = world.json("-m", MODEL, "do work", status=3)

    assert "$4.0000 spent today" in result["text"]
    assert (len(world.model.requests), result["aggregateUsage"]["totalCost"]) == (4, 4)


def test_scheduled_runs_are_held_to_the_daily_cap_until_the_next_day(tmp_path):
    with (
        freeze_time("2027-01-01 00:00:30", real_asyncio=True, ignore=["_pytest.timing"]) as clock,
        contextlib.closing(Clockwork(tmp_path.resolve(), clock)) as rig,
    ):
        write(rig.paths.config, "[budget]\ndaily_cost = 1")
        schedule = rig.add([{"text": "Done.", "cost": 1}], cronPattern="0 6,18 * * *")
        rig.at("2027-01-01 06:00:01", "2027-01-01 18:00:01", "2027-01-02 06:00:01")

        reasons = [rig.hub.log.session(run.session_id).reason for run in rig.history(schedule)]
        assert reasons == ["completed", "max_cost", "completed"]


def test_a_cap_that_cannot_be_read_stops_runs(world):
    world.write_settings("clined.toml", "[budget]\ndaily = 5")
    assert "unknown field `daily`" in world.json(*paid(world, 1), "work", status=2)["text"]


def test_a_run_that_waits_past_midnight_is_free_again():
    run, ending = Run(id="r", spec=RunSpec(), started=0), Ending("max_cost", "spent")
    run.apply(RunLimited(ending, until=1000))

    assert (limit_reached(run, 999), limit_reached(run, 1000)) == (ending, None)


def test_a_model_that_never_gets_it_right_ends_the_run_and_waits_for_nobody(shared):
    shared.model.script = lambda body: call("no_such_tool", n=len(body["messages"]))
    result = shared.json("do work", status=3)
    assert (result["finishReason"], "--retries" in result["text"]) == ("mistake_limit", True)

    shared.model.script = lambda body: Failure(500, "broken")
    lines = shared.lines("--max-attempts", 2, "do work", status=1)
    assert "500: broken" in lines[-1]["text"]
    assert [
        line["text"].count("attempt 2 of 2") for line in lines if line.get("say") == "notice"
    ] == [1]


def test_a_long_wait_is_shown_and_can_be_aborted(shared):
    shared.model.script = lambda body: Failure(429, headers={"retry-after": 3000})
    session = shared.zen("do work")
    until(lambda: shared.events(session, "run.waited"))

    rows = shared.run("ps").stdout.splitlines()
    assert any(session in row and "retrying" in row for row in rows)
    assert "Trying again in 3000 s" in shared.events(session, "turn.failed")[0].error
    shared.run("abort", session)
    assert [ended.reason for ended in shared.events(session, "run.ended")] == ["aborted"]


def test_a_wait_outlasts_a_restart_and_is_followed_by_one_call(world, chat):
    chat.first, chat.script = [Failure(429, headers={"retry-after": 3})], [say("done")]
    session = world.zen("do work")
    until(lambda: world.events(session, "run.waited"))

    world.home.kill_everything()
    world.run("hub", "start")

    world.run("wait", session)
    [failed] = world.events(session, "turn.failed")
    with contextlib.closing(Log(world.paths.log)) as log:
        started = [r.time for r in log.read(session) if r.event.kind == "turn.started"]
    assert (len(chat.requests), started[1] >= failed.retry_at) == (2, True)


def test_a_session_changes_provider_between_runs(world, chat):
    chat.script = [call("run_commands", commands=["echo hi"]), say("one")]
    session = world.json("do work")["sessionId"]
    world.model.first = [say("two")]

    assert world.json("--id", session, "-P", "anthropic", "go on")["text"] == "two"
    assert world.model.results()[0].strip() == "hi"
