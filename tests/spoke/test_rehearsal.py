from clined.agent import providers
from clined.spoke.rehearsal import rehearse
from tests.support.files import write


def test_a_rehearsal_completes_and_runs_none_of_the_users_code(tmp_path, monkeypatch):
    for name in ("HOME", "TMPDIR"):
        monkeypatch.setenv(name, str(tmp_path))
    write(tmp_path / ".cline/hooks/TaskStart", f"#!/bin/sh\ntouch {tmp_path}/ran").chmod(0o700)
    loaded = [providers.load("anthropic"), providers.load("ollama")]
    assert rehearse(loaded, runs=2) == ["completed", "completed"]
    assert [path.name for path in tmp_path.iterdir()] == [".cline"]
