"""What holds without systemd. tests/guest has the rest."""

import psutil
import pytest

from clined.sdk.backends import dial_hub
from clined.sdk.client import Client
from tests.support.model import say, shell
from tests.support.world import until


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--memory", "1G"), "memory limit cannot be enforced: the hub is not under systemd"),
        (("--cpus", "1"), "CPU limit cannot be enforced"),
        (("--max-tasks", "50", "--backend", "local"), "task limit cannot be enforced: a local run"),
        (("--memory", "lots"), "write it as 512M"),
    ],
)
def test_a_limit_that_cannot_be_enforced_refuses_the_run(shared, flags, cause):
    refused = shared.run(*shared.scripted(shell("touch ran")), *flags, "Work.", status=2)
    assert cause in refused.stderr
    assert not (shared.workspace / "ran").exists()


def test_thirty_sessions_leave_no_detached_child_and_no_zombie(world):
    daemon = "setsid --fork env -i bash -c 'echo $$ >>pids; echo; exec sleep 600' | read"
    *_, script = world.scripted(shell(daemon), say("Done."))
    options = {"provider": "script", "model": script, "cwd": str(world.workspace)}
    world.run("hub", "start")
    with Client(dial_hub(world.paths)) as client:
        for number in range(30):
            request = {"sessionId": f"session-{number}", "create": True, "options": options}
            client.call("run.enqueue", prompt="Work.", **request)
        until(lambda: client.call("hub.status")["activeRpcTurns"] == 0)

    def left():
        return sum(psutil.pid_exists(int(pid)) for pid in world.words("pids"))

    def zombies():
        below = psutil.Process(world.record()["pid"]).children(recursive=True)
        return [child for child in below if child.as_dict(["status"])["status"] == "zombie"]

    assert len(world.words("pids")) == 30
    until(lambda: left() <= 2, "all but the spokes that linger for a follow-up")
    until(lambda: not zombies())
    world.run("hub", "stop")
    until(lambda: left() == 0)
