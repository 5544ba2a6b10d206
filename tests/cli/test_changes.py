import os
import subprocess

import pytest

from clined.core.errors import GitError
from clined.host.checkpoints import states
from clined.host.checkpoints.checkpoint import Checkpoint
from clined.host.git import Git
from tests.support.model import call, say, shell
from tests.support.repository import git, repository, set_traps, write
from tests.support.world import until

LINES = "".join(f"line {number}\n" for number in range(20))
COMMIT = "git add -A && git -c user.name=T -c user.email=t@example.invalid commit -qm work"


def files(folder, within=""):
    return {
        str(path.relative_to(folder)): (
            os.readlink(path) if path.is_symlink() else (path.read_bytes(), path.stat().st_mode)
        )
        for path in (folder / within).rglob("*")
        if (path.is_symlink() or path.is_file()) and (within or ".git" not in path.parts)
    }


def test_undo_keeps_later_work_and_can_be_undone(shared, tmp_path):
    work = shared.workspace
    repository(work, {"a": LINES, "staged": "1", ".gitignore": ""})
    write(work, {"staged": "2", "draft": "mine"})
    git(work, "add", "staged")
    set_traps(work, tmp_path / "hooked")
    untouched = files(work, ".git")
    script = shared.scripted(
        shell("sed -i 's/line 1$/agent/' a; rm draft; echo x > new"), say("ok")
    )
    session = shared.json(*script, "go")["sessionId"]
    write(work, {"a": (work / "a").read_text() + "later\n", ".gitignore": "kept\n", "kept": "x"})
    later = files(work)
    assert shared.json("diff", session)["runs"][0]["files"] == ["a", "draft", "new"]
    assert shared.json("undo", session)["files"] == ["a", "draft", "new"]
    assert (work / "a").read_text() == LINES + "later\n"
    assert sorted(files(work)) == [".gitignore", "a", "draft", "kept", "staged"]
    assert "no changes to undo" in shared.run("undo", session, status=1).stderr
    shared.run("undo", "--redo", session)
    assert files(work) == later
    assert files(work, ".git") == untouched and not (tmp_path / "hooked").exists()


def test_runs_are_undone_one_by_one_and_their_diff_applies(shared):
    repository(work := shared.workspace, {"a": "0\n", "gone": "x\n"})
    turns = (
        shell("echo 1 >> a; rm gone"),
        say("ok"),
        shell("echo 2 >> a; printf '\\0' > b"),
        say("ok"),
    )
    session = shared.json(*shared.scripted(*turns), "go")["sessionId"]
    shared.run("--id", session, "more")
    done, patch = files(work), shared.run("diff", session).stdout
    for left in (["0", "1"], ["0"]):
        shared.run("undo", session)
        assert shared.words("a") == left
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=work, check=True)
    assert files(work) == done


def test_an_aborted_run_can_be_undone_without_what_came_after(shared):
    repository(shared.workspace, {"a": "old\n"})
    session = shared.zen(*shared.scripted(shell("echo new > a; sleep 1000")), "go")
    until(lambda: shared.words("a") == ["new"])
    assert "+new" in shared.run("diff", session).stdout
    assert "is at work" in shared.run("undo", session, status=1).stderr
    shared.run("abort", session)
    write(shared.workspace, {"later": "mine"})
    assert shared.json("undo", session)["leftOut"] == ["later"]
    assert (shared.words("a"), shared.words("later")) == (["old"], ["mine"])


def checkpoint_of(bench, command):
    assert bench.call("run_commands", commands=[command]).error is None
    [found] = Checkpoint.all_of(bench.paths, "bench", lambda top: Git(top, bench.environment))
    return found


@pytest.mark.parametrize(
    "command",
    [
        "chmod +x a; rm link; ln -s d link",
        "rm a; mkdir -p a/b; echo x > a/b/c; rm -r d; echo x > d",
        "mv d e; ln -s e d",
        "echo x > $'odd\\n\\xff name'; echo x > ':(top)*'; echo more >> crlf",
        f"echo x >> a; git mv d/b moved; {COMMIT}; echo y >> a",
        "git clean -fdq; git checkout -q .",
    ],
)
def test_any_change_is_reversed_to_the_byte(bench, command):
    repository(work := bench.workspace, {"a": "1", "d/b": "2", ".gitattributes": "* text=auto"})
    write(work, {"crlf": b"one\r\n", "a": "dirty"})
    (work / "crlf").chmod(0o600)
    (work / "link").symlink_to("a")
    before, checkpoint = files(work), checkpoint_of(bench, command)
    after, head = files(work), git(work, "rev-parse", "HEAD")
    checkpoint.reverse(force=False)
    assert files(work) == before and git(work, "rev-parse", "HEAD") == head
    checkpoint.reverse(force=False)
    assert {n: v[0] for n, v in files(work).items()} == {n: v[0] for n, v in after.items()}


@pytest.mark.parametrize(
    "command", ["echo 'kept*' >> .gitignore; echo x > kept", "echo > .gitignore; echo x > kept"]
)
def test_a_file_that_was_ignored_on_either_side_survives(bench, command):
    repository(work := bench.workspace, {".gitignore": ".env\nbuild/\n"})
    write(work, {".env": "mine", "build/out": "mine"})
    checkpoint_of(bench, command).reverse(force=False)
    assert (work / ".gitignore").read_text() == ".env\nbuild/\n"
    assert (work / ".env").exists() and (work / "build/out").exists()
    assert (work / "kept").exists() is ("kept*" in command)


def test_a_clash_changes_nothing_and_what_force_drops_can_be_had_back(bench):
    git(work := bench.workspace, "init", "-q")  # with no commit yet
    write(work, {"a": "old\n"})
    checkpoint = checkpoint_of(bench, "echo agent > a; touch b")
    write(work, {"a": "mine\n"})
    mine = files(work)
    with pytest.raises(GitError, match="clash in a"):
        checkpoint.reverse(force=False)
    assert files(work) == mine
    checkpoint.reverse(force=True)
    assert list(files(work)) == ["a"] and (work / "a").read_text() == "old\n"
    checkpoint.reverse(force=False)
    assert files(work) == mine


def test_only_the_workspaces_changed_files_are_kept(bench, monkeypatch):
    monkeypatch.setattr(states, "MAX_FILE_BYTES", 10)
    monkeypatch.setattr(states, "_SETTLED_NS", -(10**9))
    repository(work := bench.workspace, {"sub/a": "1"})
    write(work, {"sub/big": "x" * 11, "sub/same": "same"})
    bench.options = dict.fromkeys(("cwd", "workspace"), str(work / "sub"))
    checkpoint = checkpoint_of(bench, "printf 2 > a; printf small > big; touch ../outside")
    assert [copy.read_text() for copy in checkpoint.tree.store.iterdir()] == ["2"]
    assert checkpoint.reverse(force=False) == ["sub/a"]
    assert checkpoint.so_far().before.missed == {b"sub/big"}


def test_no_checkpoint_is_kept_outside_git_or_for_a_run_that_changed_nothing(bench):
    bench.call("run_commands", commands=["touch a"])
    assert not bench.paths.output("bench").exists()
    repository(bench.workspace, {})
    bench.call("run_commands", commands=["true"])
    assert not files(bench.paths.output("bench"))


def test_undo_covers_a_sub_agents_changes(shared):
    repository(shared.workspace, {"a": "old\n"})
    spawn = call("spawn_agent", systemPrompt="Help.", task="Change it.")
    shared.model.first = [spawn, shell("echo new > a"), say("Changed."), say("Done.")]
    assert shared.json("undo", shared.json("go")["sessionId"])["files"] == ["a"]
    assert shared.words("a") == ["old"]


def test_clineds_own_files_are_never_part_of_a_checkpoint(bench):
    repository(home := bench.paths.home.parent, {"a": ""})
    bench.options = dict.fromkeys(("cwd", "workspace"), str(home))
    assert checkpoint_of(bench, "echo x | tee a .cline/data/b").reverse(force=False) == ["a"]
    bench.options = dict.fromkeys(("cwd", "workspace"), str(bench.paths.data))
    [notice] = bench.run(("run_commands", {"commands": ["true"]})).of("noticed")
    assert "cannot be undone" in notice.text
