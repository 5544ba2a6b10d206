"""The hub's side of systemd's protocols, with the test as the service manager."""

import os
import socket
import subprocess
import urllib.error
import urllib.request

import pytest

from clined.host.launch import displace_hub
from tests.support.model import say, shell
from tests.support.world import EXECUTABLE, PATIENCE, alive, until

GATE = "echo started >>marks; until [ -e go ]; do sleep 0.02; done"


def test_passed_sockets_are_served_and_kept_and_the_manager_is_told(world):
    flags = world.scripted(shell("env >environment; ls -l /proc/$PPID/fd >descriptors"), say("Ok."))
    path = str(world.home.root / "passed.sock")
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(path, family=socket.AF_UNIX) as unix,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
    ):
        manager.bind(notices := str(world.home.root / "notify.sock"))
        manager.settimeout(PATIENCE)
        variables = {"LISTEN_FDS": "2", "LISTEN_FDNAMES": "tcp:unix", "NOTIFY_SOCKET": notices}
        passing = 'LISTEN_PID=$$ exec "$0" hub serve 3<&0 4<&1 </dev/null >/dev/null'
        hub = subprocess.Popen(
            ["bash", "-c", passing, EXECUTABLE],
            env=world.environment | variables,
            stdin=tcp,
            stdout=unix,
        )
        assert manager.recv(999).startswith(b"READY=1\nSTATUS=Ready; open runs: 0")
        assert manager.recv(999).startswith(b"WATCHDOG=1\nSTATUS=")
        assert (world.record()["socketPath"], world.record()["port"]) == (
            path,
            tcp.getsockname()[1],
        )

        world.run(*flags, "Look around.")
        assert not [
            word for word in world.words("environment") if word.startswith(tuple(variables))
        ]
        assert f"socket:[{os.fstat(tcp.fileno()).st_ino}]" not in world.words("descriptors")

        hub.terminate()
        until(lambda: manager.recv(999).startswith(b"STOPPING=1"))
        assert hub.wait() == 0
        with socket.socket(socket.AF_UNIX) as latecomer:
            latecomer.connect(path)


def test_a_hub_hands_its_runs_to_one_that_stays_up_once_it_is_asked_for_by_name(world):
    session = world.zen(*world.scripted(shell(GATE), say("Done.")), "Work.")
    until(lambda: world.words("marks"))
    first = world.record()["pid"]
    displace_hub(world.paths)
    assert not alive(first)

    second = world.spawn("hub", "serve", "--idle-exit", "0")
    until(world.paths.record.exists)
    assert world.json("hub", "start")["pid"] == second.pid
    (world.workspace / "go").touch()
    world.run("wait", session)
    assert [event.error for event in world.events(session, "tool.finished")] == [None]
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(2)

    world.run("hub", "stop")
    world.run("hub", "serve", "--idle-exit", "0")


def test_metrics_and_ps_count_a_session_and_its_tools(world):
    def metrics(token=None):
        record = world.record()
        headers = {"Authorization": f"Bearer {token or record['authToken']}"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{record['port']}/metrics", None, headers
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            samples = [line for line in reply.read().decode().splitlines() if line[0] != "#"]
        return {name: float(value) for name, value in map(str.split, samples)}

    hog = f"ballast=$(printf %90000000s); {GATE}"
    session = world.zen(*world.scripted(shell("false"), shell(hog), say("Done.")), "Work.")
    until(lambda: world.words("marks"))
    [row] = world.json("ps")
    assert row["memoryBytes"] > 40e6 and row["cpuSeconds"] > 0
    assert "MEMORY" in world.run("ps").stdout
    assert metrics()[f'clined_session_memory_bytes{{session="{session}"}}'] > 40e6
    assert metrics()["clined_runs_open"] == 1

    (world.workspace / "go").touch()
    world.run("wait", session)
    after = metrics()
    assert after['clined_runs_total{reason="completed"}'] == 1
    assert after['clined_tool_calls_total{outcome="ok"}'] == 1
    assert after['clined_tool_calls_total{outcome="failed"}'] == 1
    with pytest.raises(urllib.error.HTTPError, match="401"):
        metrics("wrong")
