"""Where a session's git worktree goes. Nothing here runs git: the session's spoke makes it."""

import os
from pathlib import Path

from msgspec import structs

from clined.core.errors import ConfigError
from clined.core.spec import Checkout, RunSpec
from clined.host.paths import Paths


def repository_root(folder: str | Path) -> Path | None:
    """The top of the git working tree that holds `folder`."""
    start = Path(os.path.realpath(folder))
    return next((p for p in (start, *start.parents) if os.path.exists(p / ".git")), None)


def in_worktree(spec: RunSpec, paths: Paths, session_id: str, branch: str | None = None) -> RunSpec:
    """`spec`, moved to a new worktree at the HEAD of its repository: on `branch`, or detached.

    Whatever creates a session calls this if `spec.worktree` is set. A child that is given the
    result shares the worktree.
    """
    if not (source := repository_root(spec.cwd)):
        raise ConfigError(f"a worktree needs a git repository, and {spec.cwd} is not in one")
    root = paths.home / "worktrees" / session_id / (source.name or "root")

    def moved(folder: str) -> str:
        real = Path(os.path.realpath(folder))
        return str(root / real.relative_to(source) if real.is_relative_to(source) else root)

    origin = spec.checkout.origin if spec.checkout else str(source)
    return structs.replace(
        spec,
        cwd=moved(spec.cwd),
        workspace=moved(spec.workspace or spec.cwd),
        worktree=False,
        checkout=Checkout(str(root), str(source), origin, branch),
    )
