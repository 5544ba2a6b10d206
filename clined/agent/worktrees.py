"""Makes a session's worktree before anything reads its workspace, and tells what changed in it."""

import shutil
import tempfile
from pathlib import Path

from clined.agent.extension import Context, Extension
from clined.agent.guards.sandbox import git_in
from clined.core.errors import GitError
from clined.core.spec import Checkout
from clined.host.git import Git
from clined.store.files import private_dir, write_private

_IDENTITY = ("-c", "user.name=clined", "-c", "user.email=clined@localhost")


class Worktrees(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.run_starting()  # later extensions read the workspace as they are made

    def run_starting(self) -> None:
        if not (checkout := self.context.spec.checkout):
            return
        if not _base(checkout).exists():
            self._make(checkout)
        elif not Path(checkout.root).is_dir():
            raise GitError(f"the worktree {checkout.root} was removed: continue elsewhere with -c")

    def instructions(self) -> str:
        if not (checkout := self.context.spec.checkout):
            return ""
        head = f"on the branch {checkout.branch}" if checkout.branch else "with a detached HEAD"
        return (
            f"You work in a git worktree of your own, {head}. It began without the user's "
            "uncommitted and ignored files, so dependencies may need installing."
        )

    def _make(self, checkout: Checkout) -> None:
        root, environment = Path(checkout.root), self.context.environment
        source = Git(Path(checkout.source), environment)
        if not (head := source("rev-parse", "-q", "--verify", "HEAD", accept=range(2)).strip()):
            raise GitError(f"a worktree needs a commit, and {checkout.source} has none yet")
        # No run has worked here yet, so whatever is here is from an attempt that was cut off.
        shutil.rmtree(root, ignore_errors=True)
        private_dir(root.parent)
        source("worktree", "add", "-q", "--force", "--force", "--detach", root, head.decode())
        if checkout.branch:
            Git(root, environment)("switch", "-q", f"--create={checkout.branch}")
        Path(self.context.spec.cwd).mkdir(
            parents=True, exist_ok=True
        )  # if git tracks nothing in it
        write_private(_base(checkout), head, durable=True)
        self.context.notice(f"Working in the worktree {root}")


def _base(checkout: Checkout) -> Path:
    """Holds the commit that the worktree began at. It is written once the worktree is whole."""
    return Path(f"{checkout.root}.base")


def changes(context: Context, checkout: Checkout, *options: str) -> str:
    """A diff of all the work in a worktree, committed or not. `options` are `git diff`'s."""
    base = _base(checkout).read_text()
    with tempfile.TemporaryDirectory() as folder:
        git = git_in(context, Path(checkout.root), also_writable=[Path(folder)])
        index = Path(folder, "index")
        git("read-tree", "HEAD", index=index)
        git("add", "--all", index=index)
        diff = git("diff-index", "--cached", *options or ["--patch"], base, index=index)
    return diff.decode(errors="replace")


def commit_work(context: Context, checkout: Checkout, message: str) -> None:
    """Commit whatever is uncommitted in a worktree, so that its branch can be merged."""
    git = git_in(context, Path(checkout.root))
    git("add", "--all")
    if git("diff-index", "--cached", "--name-only", "HEAD"):
        known = git.run("var", "GIT_COMMITTER_IDENT").returncode == 0
        git(*() if known else _IDENTITY, "commit", "-q", "--no-gpg-sign", "--message", message)
