import contextlib
import socket

import psutil

from tests.support.model import held, say
from tests.support.world import alive, until


def hubs(world):
    found = []
    for process in world.home.processes():
        with contextlib.suppress(psutil.Error):
            found += [process.pid] if "serve" in process.cmdline() else []
    return found


def test_twenty_clients_at_once_start_one_hub(world):
    world.scripted()
    starters = [world.spawn("hub", "ensure") for _ in range(20)]
    answers = {(starter.communicate()[0], starter.returncode) for starter in starters}
    assert answers == {(world.record()["url"] + "\n", 0)}
    until(lambda: hubs(world) == [world.record()["pid"]])


def test_status_and_stop_start_nothing(world):
    assert world.json("hub", "status")["running"] is False
    assert world.json("hub", "stop")["wasRunning"] is False
    assert not world.home.processes()


def test_a_taken_port_leaves_stock_clients_to_their_own_hub(world):
    world.scripted()
    with socket.create_server(("127.0.0.1", 0)) as rival:
        port = rival.getsockname()[1]
        world.run("hub", "start", env={"CLINE_HUB_PORT": str(port)})
    assert world.record()["port"] != port
    assert not world.paths.stock_record.exists()


def test_a_record_that_vanishes_is_published_again(shared):
    shared.paths.stock_record.unlink()
    until(shared.paths.stock_record.exists)


def test_each_data_folder_has_its_own_hub_and_history(world):
    script, other = world.scripted(say("ok")), ("--data-dir", world.home.root / "other")
    session = world.json(*other, *script, "do it")["sessionId"]
    assert [row["sessionId"] for row in world.json("history", *other)] == [session]
    assert world.json("history") == []
    assert not world.json("hub", "status")["running"]


def test_a_client_with_another_runtime_folder_finds_the_hub(shared):
    assert (
        shared.json("hub", "status", env={"TMPDIR": str(shared.workspace)})["pid"]
        == shared.record()["pid"]
    )


def test_a_hub_in_the_foreground_drains_and_logs(world):
    script = world.scripted(held(), say("ok"))
    hub = world.spawn("hub", "serve")
    until(world.paths.record.exists)
    session = world.zen(*script, "do it")
    assert "already running" in world.run("hub", "serve", status=3).stderr
    assert world.json("hub", "drain")["activeRpcTurns"] == 1
    assert "drain --off" in world.run(*script, "more work", status=1).stderr
    (world.workspace / "go").touch()
    world.run("wait", session)
    until(lambda: f'"session_id": "{session}"' in world.run("hub", "logs").stdout)
    hub.terminate()
    assert hub.wait(60) == 0


def test_a_hub_started_on_demand_exits_when_idle(world):
    world.scripted()
    world.run("hub", "serve", "--idle-exit", "0")
    assert not world.paths.record.exists()


def test_a_hub_that_cannot_start_says_why(world):
    world.write_settings("clined.toml", "[hub]\nmax_spokes = 'many'\n")
    [line] = world.run("hub", "start", status=1).stderr.splitlines()
    assert "clined.toml" in line
    assert "max_spokes" in line


def test_sessions_past_the_cap_wait_their_turn_and_few_spokes_linger(world):
    world.write_settings("clined.toml", "[hub]\nmax_spokes = 3\n")
    script = world.scripted(held(), say("ok"))
    sessions = [world.zen(*script, f"task {n}") for n in range(5)]
    until(lambda: len(world.words("fx")) == 3)
    assert [row["state"] for row in world.json("ps")] == ["running"] * 3 + ["queued"] * 2
    (world.workspace / "go").touch()
    for session in sessions:
        world.run("wait", session)
    pids = [world.events(session, "spoke.attached")[-1].process.pid for session in sessions]
    until(lambda: sum(map(alive, pids)) <= 2)
