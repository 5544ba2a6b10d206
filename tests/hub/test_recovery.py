"""Each row of the recovery table, on real processes."""

import contextlib
import json
import shutil
import threading

import psutil
import pytest

from clined.core.endings import UNKNOWN_OUTCOME
from clined.core.events.run import ProcessId, RunStarted, SpokeAttached
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.ids import now_ms
from clined.core.spec import RunSpec
from clined.store.log import Draft, Log
from tests.support.model import KEY, Reply, held, say, shell
from tests.support.world import alive, until


def begin(world, *flags, then="echo next >> fx"):
    """Start a run, and return once its first tool is under way."""
    session = world.zen(*world.scripted(held(), shell(then), say("done")), *flags, "do it")
    until(lambda: world.words("fx"))
    return session


def finish(world, session, **options):
    (world.workspace / "go").touch()
    result = world.json("wait", session, **options)
    results = [event.call_id for event in world.events(session, "tool.finished")]
    assert len(results) == len(set(results))
    assert len(world.events(session, "run.ended")) == 1
    return result


def errors(world, session):
    return [event.error for event in world.events(session, "tool.finished")]


def kill_hub(world):
    hub = psutil.Process(world.record()["pid"])
    hub.kill()
    until(lambda: not alive(hub.pid))


def test_a_killed_hub_comes_back_by_itself_and_the_tool_never_notices(world):
    session = begin(world)
    follower = world.spawn("attach", "--json", session)
    lines = [follower.stdout.readline()]
    kill_hub(world)
    (world.workspace / "go").touch()
    until(lambda: "next" in world.words("fx"))

    assert world.words("fx") == ["start", "end", "next"]
    assert errors(world, session)[0] is None
    assert list(map(json.loads, [*lines, *follower.stdout])) == world.lines("attach", session)


def test_without_a_hub_a_spoke_holds_its_events_and_waits_at_the_barrier(world):
    world.model.script = [held(), shell("echo next >> fx"), say("done")]
    session = world.zen("do it")
    until(lambda: world.words("fx"))
    hub = psutil.Process(world.record()["pid"])
    hub.suspend()
    for server in hub.children():
        server.kill()
    kill_hub(world)
    (world.workspace / "go").touch()
    until(lambda: len(world.model.requests) == 2)
    assert not world.json("hub", "status")["running"]
    assert world.words("fx") == ["start", "end"]

    finish(world, session)
    assert world.words("fx") == ["start", "end", "next"]
    assert len(world.model.requests) == 3


def test_a_restart_leaves_the_spoke_running(world):
    session = begin(world)
    spoke, before = world.spoke(session), world.record()
    world.run("hub", "restart")
    assert world.record()["pid"] != before["pid"]
    assert world.record()["authToken"] == before["authToken"]
    finish(world, session)
    assert (world.spoke(session), errors(world, session)) == (spoke, [None, None])


def test_a_follower_is_attached_again_after_a_restart(world):
    session = begin(world)
    world.spawn("attach", "--observe", session).stdout.readline()
    world.run("hub", "restart")
    wire = world.wire()
    [follower] = until(lambda: wire.call("session.get", session)["session"]["participants"])
    assert follower["role"] == "observer"


def test_a_call_whose_spoke_died_is_never_run_again(shared):
    script = shared.scripted(
        shell("setsid sleep 60 & echo $! >> fx; wait"), shell("echo next >> fx"), say("ok")
    )
    session = shared.zen(*script, "do it")
    [stray] = until(lambda: shared.words("fx"))
    shared.spoke(session).kill()
    finish(shared, session)
    assert shared.words("fx") == [stray, "next"]
    assert errors(shared, session) == [UNKNOWN_OUTCOME, None]
    assert not alive(stray)


def test_a_new_spoke_counts_a_runs_time_from_its_true_start(shared):
    session = shared.zen(*shared.scripted(held(), shell("true"), say("ok")), "do it")
    until(lambda: shared.words("fx"))
    shared.spoke(session).kill()
    took = finish(shared, session)["durationMs"]
    with contextlib.closing(Log(shared.paths.log)) as log:
        last = {record.event.kind: record.time for record in log.read(session)}
    assert took >= last["tool.started"] - last["run.started"]


def test_a_reply_cut_off_with_its_spoke_is_asked_for_again_and_not_doubled(shared):
    shared.model.first = [Reply(pieces=["lost ", "words"], gate=(gate := threading.Event()))]
    session = shared.zen("do it")
    until(lambda: shared.events(session, "text.streamed"))
    shared.spoke(session).kill()
    assert "lost" not in shared.run("attach", session).stdout
    assert shared.json("wait", session)["text"] == "done"
    gate.set()


def test_a_frozen_spoke_is_replaced(world):
    world.write_settings("clined.toml", "[hub]\nspoke_timeout = 4\n")
    session = begin(world)
    (spoke := world.spoke(session)).suspend()
    until(lambda: errors(world, session))
    assert finish(world, session)["text"] == "done"
    assert world.words("fx") == ["start", "next"]
    assert not alive(spoke.pid)


def test_three_deaths_without_progress_end_the_run(shared):
    gate = threading.Event()
    shared.model.first = [Reply("never finished", gate=gate) for _ in range(3)]
    session = shared.zen("do it")
    for attempt in (1, 2, 3):
        until(lambda n=attempt: len(shared.model.requests) == n)
        shared.spoke(session).kill()
    assert finish(shared, session, status=1)["stopReason"] == "interrupted"
    assert shared.json("--id", session, "go on")["text"] == "done"
    gate.set()


def reboot(world):
    world.home.kill_everything()
    shutil.rmtree(world.paths.runtime)


def test_after_a_reboot_a_run_goes_on_with_its_path_and_the_stored_key(world):
    world.run("auth", "-k", KEY, "-b", world.model.url)
    world.model.script = [held(), shell('echo "${X-gone} $PATH" >> fx'), say("done")]
    path = f"/opt/tools:{world.environment['PATH']}"
    session = world.zen("do it", env={"X": "private", "PATH": path})
    until(lambda: world.words("fx"))
    reboot(world)
    finish(world, session)
    assert world.words("fx") == ["start", "gone", *path.split()]


def test_after_a_reboot_a_run_without_a_stored_key_is_interrupted(world):
    world.model.script = [held(), say("done")]
    session = world.zen("do it")
    until(lambda: world.words("fx"))
    reboot(world)
    result = finish(world, session, status=1)
    assert result["stopReason"] == "interrupted"
    assert "no API key" in result["text"]
    assert world.json("--id", session, "go on")["text"] == "done"


def test_a_run_cut_off_over_a_day_ago_is_not_resumed(world):
    script, place = world.scripted(shell("echo x >> fx"))[-1], str(world.workspace)
    spec = RunSpec(provider="script", model=script, cwd=place, workspace=place)
    spoke = SpokeAttached(1, ProcessId(1, "another boot"))
    events = SessionCreated(spec), PromptAccepted("run", "do it"), RunStarted("run"), spoke
    with contextlib.closing(Log(world.paths.log)) as log:
        log.append([Draft("old", event, now_ms() - 25 * 3600_000) for event in events])
    assert "more than a day ago" in finish(world, "old", status=1)["text"]
    assert not world.words("fx")


@pytest.mark.parametrize(
    ("flags", "then", "status"), [(("-t", "4"), "sleep 60", 124), (("--max-turns", "2"), "true", 3)]
)
def test_limits_carry_across_recovery(world, flags, then, status):
    session = begin(world, *flags, then=then)
    reboot(world)
    finish(world, session, status=status)


def test_stopping_pauses_runs_and_ends_their_tools(world):
    session = begin(world)
    assert "paused" in world.run("hub", "stop").stderr
    assert [row["state"] for row in world.json("ps")] == ["paused"]
    assert not world.json("hub", "status")["running"]
    until(lambda: not world.home.processes())
    assert not world.events(session, "run.ended")

    world.run("hub", "start")
    finish(world, session)
    assert world.words("fx") == ["start", "next"]


def test_stopping_with_abort_ends_runs(world):
    session = begin(world)
    world.run("hub", "stop", "--abort")
    assert [event.reason for event in world.events(session, "run.ended")] == ["aborted"]


def test_a_local_run_that_dies_is_interrupted_not_resumed(world):
    script = world.scripted(shell("echo $$ >> fx; sleep 60"), say("done"))
    local = world.spawn("--json", "--backend", "local", *script, "do it")
    session = json.loads(local.stdout.readline())["sessionId"]
    [tool] = until(lambda: world.words("fx"))
    follower = world.spawn("attach", "--json", session)
    follower.stdout.readline()
    local.kill()
    assert json.loads(follower.stdout.readlines()[-1])["stopReason"] == "interrupted"
    assert not alive(tool)


def test_a_spoke_of_an_older_version_finishes_its_tool_and_is_replaced(world):
    session = begin(world)
    old = world.spoke(session)
    (upgrade := world.home.root / "upgrade").mkdir()
    (upgrade / "sitecustomize.py").write_text(
        "from clined.protocol import link\nlink.VERSION += 1\n"
    )
    world.run("hub", "restart", env={"PYTHONPATH": str(upgrade)})
    until(lambda: len(world.events(session, "spoke.attached")) == 2)
    assert world.spoke(session) == old

    finish(world, session)
    assert world.words("fx") == ["start", "end", "next"]
    assert errors(world, session) == [None, None]
    assert not alive(old.pid)
