"""A disk that is really full: a small tmpfs, in a mount namespace of its own."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.store.making import conversation, write
from tests.support.model import held, say, shell
from tests.support.world import EXECUTABLE, until


@pytest.fixture
def on_small_disk(world):
    """Start a script with `folder`, its $1, on a disk of 4 MB. Its $0 is clined."""

    def start(folder, script):
        folder.mkdir(parents=True, exist_ok=True)
        mounted = f'mount -t tmpfs -o size=4m,mode=700 tmpfs "$1" && {{ {script}; }}'
        command = ["unshare", "-rm", "sh", "-c", mounted, EXECUTABLE, folder]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=world.environment, text=True, **pipes)

    if not shutil.which("unshare") or not start(world.workspace, "echo yes").communicate()[0]:
        pytest.skip("no mount namespace can be made here")
    return start


def test_work_waits_on_a_full_disk_and_goes_on_without_a_gap(world, on_small_disk):
    flags = world.scripted(held(), shell("echo second >> fx"), say("finished"))
    hub = on_small_disk(world.paths.data, '"$0" hub serve && "$0" verify')
    until(world.paths.record.exists)
    client = world.spawn("--json", *flags, "work")
    until(lambda: world.words("fx"))
    wire = world.wire()
    [session] = [row["sessionId"] for row in wire.call("run.active")["sessions"]]
    filler = Path(f"/proc/{hub.pid}/root{world.paths.data}/filler")
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(5 << 20))
    (world.workspace / "go").touch()

    assert "until there is room" in client.stderr.readline()
    assert "full" in wire.call("hub.status")["eventLog"]["trouble"]
    assert wire.error("run.enqueue", session, prompt="more") == "store_unwritable"
    assert world.words("fx") == ["start", "end"]

    filler.unlink()
    out, _ = client.communicate()
    assert (client.returncode, world.words("fx")) == (0, ["start", "end", "second"])
    assert "finished" in out
    world.run("hub", "stop")
    assert "are sound" in hub.communicate()[0]


def test_a_backup_that_does_not_fit_says_so_and_leaves_nothing(world, on_small_disk):
    write(world.paths.log, big=conversation(output="x" * 6_000_000))
    script = '"$0" backup "$1"; echo "exit $?"; ls -A "$1"'
    out, err = on_small_disk(world.workspace, script).communicate()
    assert out == "exit 1\n"
    assert ("full" in err, len(err.splitlines())) == (True, 1), err
