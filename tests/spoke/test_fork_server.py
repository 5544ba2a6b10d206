import contextlib
import errno
import shutil
from pathlib import Path

import pytest

import clined
from clined.host import daemons
from clined.host.paths import Paths
from clined.spoke.handle import ForkServer
from tests.support.model import call, held, say
from tests.support.world import until


@pytest.fixture
def stillborn(tmp_path, monkeypatch):
    """A handle, and its fork servers, each of which is killed the moment that it starts."""
    spawn, started = daemons.spawn, []

    def spawn_and_kill(*arguments, **options):
        started.append(process := spawn(*arguments, **options))
        process.kill()
        process.wait()
        return process

    monkeypatch.setattr(daemons, "spawn", spawn_and_kill)
    with contextlib.closing(ForkServer(Paths(tmp_path, environment={}))) as server:
        yield server, started


def test_a_fork_server_that_dies_as_it_starts_is_replaced(stillborn):
    server, started = stillborn
    server.fork(None)
    server.tend()
    assert len(started) == 3


def test_a_fork_server_that_could_not_be_started_is_tried_again(stillborn, monkeypatch):
    def refuse(*arguments, **options):
        raise OSError(errno.ENOMEM, "no memory")

    server, started = stillborn
    with monkeypatch.context() as shortage:
        shortage.setattr(daemons, "spawn", refuse)
        with pytest.raises(OSError, match="no memory"):
            server.tend()
    server.tend()
    assert len(started) == 2


@pytest.fixture
def installed(world, tmp_path):
    """A copy of the package, from which the world runs."""
    world.environment["PYTHONPATH"] = str(tmp_path / "site")
    return shutil.copytree(Path(clined.__file__).parent, tmp_path / "site" / "clined")


def test_a_module_that_is_cut_short_spoils_no_run_that_does_without_it(world, installed):
    (installed / "agent/providers/vertex.py").write_text("def connect(")
    assert world.json(*world.scripted(say("done")), "do it")["text"] == "done"


def test_a_spoke_loads_no_code_from_an_upgrade(world, installed):
    fetch = call("fetch_web_content", requests=[{"url": world.model.url, "prompt": "read it"}])
    flags = world.scripted(held(), fetch, say("done"))
    session = world.zen(*flags, "do it")
    until(lambda: world.words("fx"))
    for module in installed.rglob("*.py"):
        module.write_text("raise ImportError('of another version')")
    (world.workspace / "go").touch()
    world.run("wait", session, env={"PYTHONPATH": None})
    assert "--fetch-private" in str(world.events(session, "tool.finished")[-1])
