import shutil
from pathlib import Path
from types import SimpleNamespace

import msgspec

from clined.agent.worktrees import changes, commit_work
from clined.core.spec import RunSpec
from clined.host.worktree import in_worktree
from tests.support.model import say, shell
from tests.support.repository import git, repository, set_traps, write


def test_a_session_stays_in_its_worktree_and_leaves_the_users_tree_alone(shared, tmp_path):
    repository(shared.workspace, {"sub/a.txt": "committed\n"})
    write(shared.workspace, {"sub/a.txt": "uncommitted\n"})
    set_traps(shared.workspace, tmp_path / "hooked")
    script = shared.scripted(shell("cat a.txt >> seen"), say("one"), shell("pwd >> seen"), say("2"))
    session = shared.json(*script, "--worktree", "-c", "sub", "go")["sessionId"]
    shared.run("--id", session, "go on")
    place = shared.paths.home / "worktrees" / session / "workspace" / "sub"
    assert (place / "seen").read_text().split() == ["committed", str(place)]
    assert not (shared.workspace / "sub/seen").exists()
    assert not (tmp_path / "hooked").exists()
    assert "only a new session" in shared.run("--id", session, "--worktree", "x", status=2).stderr
    shutil.rmtree(place.parent)
    assert "was removed" in shared.json("--id", session, "again", status=1)["text"]


def test_a_worktree_needs_a_repository_with_a_commit(shared):
    flags = *shared.scripted(say("hi")), "--worktree", "go"
    assert "is not in one" in shared.run(*flags, status=2).stderr
    git(shared.workspace, "init", "-q")
    assert "has none yet" in shared.json(*flags, status=1)["text"]


def on_branch(bench):
    repository(bench.workspace, {"a.txt": "one\n"})
    spec = in_worktree(RunSpec(cwd=str(bench.workspace)), bench.paths, "bench", "work")
    bench.options = {k: msgspec.to_builtins(spec)[k] for k in ("cwd", "workspace", "checkout")}
    return spec.checkout


def test_a_half_made_worktree_is_made_again(bench):
    root = Path(on_branch(bench).root)
    git(bench.workspace, "worktree", "add", "-q", "--detach", "--lock", "--no-checkout", root)
    assert bench.call("run_commands", commands=["cat a.txt"]).result.text == "one\n"


def test_a_worktrees_work_can_be_shown_and_merged_without_an_identity(bench):
    checkout = on_branch(bench)
    bench.call("run_commands", commands=["echo two >> a.txt; echo new > b.txt"])
    context = SimpleNamespace(environment=bench.environment, spec=RunSpec())
    diff = changes(context, checkout)
    assert "+two" in diff and "+new" in diff
    commit_work(context, checkout, "Add two")
    assert changes(context, checkout) == diff
    git(bench.workspace, "merge", "-q", "work")
    assert (bench.workspace / "b.txt").read_text() == "new\n"
