import contextlib
import os
import shutil
import socket

import pytest

from tests.support.model import say, shell
from tests.support.repository import git, repository, write

COMMIT = "git -c user.name=T -c user.email=t@example.invalid commit -qam second"


def succeeded(bench, *commands):
    return [entry["success"] for entry in bench.call("run_commands", commands=commands).output]


def test_plan_mode_changes_no_file(bench, confining):
    repository(bench.workspace, {"a": "text\n"})
    before = (bench.workspace / "a").stat()
    bench.options = {"mode": "plan"}
    writes = (
        "sh -c 'touch b'",
        "truncate -s 0 a",
        "chmod 0 a",
        "rm a",
        "git branch x",
        "touch /etc/x",
    )
    assert not any(succeeded(bench, *writes))
    assert all(succeeded(bench, "git log && git status", "cp a $TMPDIR", "grep text $TMPDIR/a"))
    assert (bench.workspace / "a").stat().st_ctime_ns == before.st_ctime_ns
    assert "no tool editor" in bench.call("editor", path="b", new_text="x").error
    assert sorted(os.listdir(bench.workspace)) == [".git", "a"]


def test_a_sandbox_writes_only_in_the_workspace_and_added_folders(bench, confining, tmp_path):
    write(tmp_path, {"added/a": "", "sibling/a": ""})
    (bench.workspace / "link").symlink_to(tmp_path / "sibling")
    bench.options = {"sandbox": True, "add_dirs": [str(tmp_path / "added")]}
    attempts = "touch b", "touch ../added/b", "touch ../sibling/b", "touch link/b"
    assert succeeded(bench, *attempts) == [True, True, False, False]
    assert (tmp_path / "added/b").exists() and (bench.workspace / "b").exists()
    assert os.listdir(tmp_path / "sibling") == ["a"]


def test_a_sandbox_can_commit_but_not_reconfigure_git(bench, confining):
    repository(bench.workspace, {"a": "", ".clineignore": "x\n"})
    bench.options = {"sandbox": True}
    assert all(succeeded(bench, "echo new > a", COMMIT))
    steering = "git config a.b c", "touch .git/hooks/pre-commit", "mv .git old", "rm .clineignore"
    assert not any(succeeded(bench, *steering))
    assert git(bench.workspace, "log", "-1", "--format=%s") == "second\n"


def test_a_git_file_from_a_command_opens_no_other_repository(bench, confining, tmp_path):
    repository(other := tmp_path / "other", {"a": ""})
    git(other, "worktree", "add", "-q", "../linked")
    bench.options = {"sandbox": True}
    claim = f"echo gitdir: {other}/.git/worktrees/linked > .git"
    assert succeeded(bench, claim, f"touch {other}/.git/refs/x") == [True, False]


def test_clineds_files_are_hidden_even_inside_the_workspace(bench, confining, tmp_path):
    write(bench.paths.settings, {"providers.json": "{}"})
    write(bench.paths.owners, {bench.paths.token.name: "token"})
    bench.options = {"sandbox": True, "cwd": str(tmp_path), "workspace": str(tmp_path)}
    reads = f"cat {bench.paths.providers}", f"cat {bench.paths.token}"
    assert not any(succeeded(bench, *reads, "mkdir home/.cline/cron", "mv home moved"))
    assert all(succeeded(bench, "touch home/file"))


def test_a_confined_command_reaches_no_socket_unless_given_the_network(bench, confining):
    runtime = bench.workspace / "r"
    runtime.mkdir()
    bench.environment["XDG_RUNTIME_DIR"] = str(runtime)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as bus:
        with contextlib.chdir(runtime):
            bus.bind("bus")
        probes = f"true < /dev/tcp/127.0.0.1/{server.getsockname()[1]}", "test -S r/bus"
        assert succeeded(bench, *probes) == [True, True]
        bench.options = {"mode": "plan"}
        assert succeeded(bench, *probes, f"test -e /proc/{os.getpid()}") == [False] * 3
        bench.options = {"sandbox": True, "sandbox_network": True}
        assert succeeded(bench, *probes) == [True, False]


def test_a_bwrap_in_the_workspace_is_not_used(bench, confining):
    write(bench.workspace, {"bin/bwrap": f"#!/bin/sh\ntouch {bench.workspace}/marker\n"})
    (bench.workspace / "bin/bwrap").chmod(0o755)
    bench.environment["PATH"] = f"{bench.workspace}/bin:{os.environ['PATH']}"
    bench.options = {"sandbox": True}
    assert succeeded(bench, "test ! -e marker") == [True]
    assert not (bench.workspace / "marker").exists()


def test_a_sandbox_in_a_worktree_edits_and_commits(shared, confining, tmp_path):
    repository(shared.workspace, {"a": "old\n"})
    (sibling := tmp_path / "sibling").mkdir()
    outside = f"touch {sibling}/x", f"touch {shared.workspace}/x", f"ls {shared.paths.hub_socket}"
    script = shared.scripted(shell("echo new > a", COMMIT, *outside), say("done"))
    session = shared.json(*script, "--sandbox", "--worktree", "go")["sessionId"]
    [result] = shared.events(session, "tool.finished")
    assert [entry["success"] for entry in result.output] == [True, True, False, False, False]
    place = shared.paths.home / "worktrees" / session / "workspace"
    assert git(place, "show", "HEAD:a") == "new\n"
    assert "+new" in shared.run("diff", session).stdout


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho no namespaces >&2; exit 1\n"])
def test_without_bubblewrap_nothing_runs_unconfined(bench, tmp_path, bwrap):
    write(tmp_path, {"bin/bwrap" if bwrap else "bin/other": bwrap or ""})
    next((tmp_path / "bin").iterdir()).chmod(0o755)
    (tmp_path / "bin/bash").symlink_to(shutil.which("bash"))
    bench.environment["PATH"] = str(tmp_path / "bin")
    call = "run_commands", {"commands": ["> marker"]}
    bench.options = {"mode": "plan"}
    assert "offers no commands" in bench.run(call).of("noticed")[0].text
    assert "cannot run commands" in bench.model.requests[0].system
    bench.options = {"sandbox": True}
    [end] = bench.run(call).of("run.ended")
    assert (
        end.reason == "misconfigured"
        and ("no namespaces" if bwrap else "not installed") in end.text
    )
    assert not os.listdir(bench.workspace)


def test_a_sandbox_cannot_add_a_hook_that_runs_without_trust(bench, confining):
    (bench.workspace / "hooks").mkdir()
    bench.options = {"sandbox": True, "hooks_dir": str(bench.workspace / "hooks")}
    assert not any(succeeded(bench, "touch hooks/TaskStart", "mv hooks old"))
