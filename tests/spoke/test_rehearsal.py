from clined.agent import providers
from clined.spoke.rehearsal import rehearse
from tests.support.files import write
from tests.support.model import say


def test_a_rehearsal_completes_and_runs_none_of_the_users_code(tmp_path, monkeypatch):
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    write(tmp_path / ".cline/hooks/TaskStart", f"#!/bin/sh\ntouch {tmp_path}/ran").chmod(0o700)
    loaded = [providers.load("anthropic"), providers.load("ollama")]
    assert rehearse(loaded, runs=2) == ["completed", "completed"]
    assert [path.name for path in tmp_path.iterdir()] == [".cline"]


def test_a_rehearsed_spoke_uses_its_clients_temporary_folder(world):
    plugin = """
import tempfile
from clined.agent.extension import Extension

class Where(Extension):
    def load(self):
        self.context.notice(tempfile.gettempdir())
"""
    write(world.paths.home / "plugins/where.py", plugin)
    flags = world.scripted(say("done"))
    world.run("hub", "start")
    for number in range(4):
        (folder := world.workspace / str(number)).mkdir()
        session = world.json(*flags, "do it", env={"TMPDIR": str(folder)})["sessionId"]
        assert [event.text for event in world.events(session, "noticed")] == [str(folder)]
