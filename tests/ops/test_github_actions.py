"""The workflow's own scripts, run against a local remote. Only the model and `gh` are stand-ins."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.model import call, shell
from tests.support.repository import git, repository, write
from tests.support.world import EXECUTABLE

WORKFLOW = Path(__file__).parents[2] / "ops" / "github-actions.yml"
TASK = "-Fix `it` $(touch injected)\nand say how"


@pytest.mark.skipif(not shutil.which("jq"), reason="jq is not installed")
def test_a_task_becomes_a_tested_pull_request(world, confining, tmp_path):
    repository(world.workspace, {"a": "broken\n", "Makefile": "test:\n\tgrep -q fixed a\n"})
    git(tmp_path, "clone", "-q", "--bare", world.workspace, "origin")
    for job in ("test", "propose"):
        git(tmp_path, "clone", "-q", "origin", job)
    write(tmp_path, {"bin/gh": '#!/bin/sh\nprintf "%s\\n" "$@" > "$RUNNER_TEMP/gh"\n'})
    (tmp_path / "bin/gh").chmod(0o755)
    world.model.script = [
        call("editor", path="a", old_text="broken", new_text="fixed"),
        shell("make test && touch marker"),
        call("submit_and_exit", summary="Mended it.", verified=True),
    ]
    workflow = yaml.safe_load(WORKFLOW.read_text())
    steps = {step.get("id"): step for job in workflow["jobs"].values() for step in job["steps"]}
    runner = {
        "PATH": f"{tmp_path}/bin:{Path(EXECUTABLE).parent}:{os.environ['PATH']}",
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
    } | {"CI": "true", "GITHUB_RUN_ID": "7", "GITHUB_RUN_ATTEMPT": "1", "GITHUB_REF_NAME": "main"}

    def run(step):
        folder = world.workspace if step == "agent" else tmp_path / step
        given = workflow["env"] | steps[step].get("env", {}) | {"TASK": TASK}
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", steps[step]["run"]]
        return subprocess.call(command, cwd=folder, env=given | world.environment | runner)

    assert [run(step) for step in ("agent", "test", "propose")] == [0, 0, 0]
    assert (tmp_path / "output").read_text() == "changed=true\n"
    assert git(tmp_path / "origin", "diff", "--name-only", "main", "clined/7-1") == "a\n"
    assert TASK.split("\n")[0] in (tmp_path / "gh").read_text().split("\n")
    report = (tmp_path / "result/report.md").read_text()
    assert report.startswith("Mended it.") and "`touch marker` is not on the allow list" in report
