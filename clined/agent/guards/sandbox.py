"""Confines commands with bubblewrap: in plan mode, and under --sandbox.

The machine is mounted read-only. That does not stop a connection to a unix socket, so the folders
where sockets live are replaced by empty ones, and the command gets a network of its own.
"""

import functools
import itertools
import os
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from clined.agent.extension import Context
from clined.agent.guards import access
from clined.agent.guards.access import real
from clined.core.errors import ToolError
from clined.host.git import Git
from clined.host.programs import find_program
from clined.host.worktree import repository_root
from clined.store.files import private_dir

_ISOLATION = (
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
    *("--unshare-pid", "--unshare-ipc", "--unshare-uts", "--cap-drop", "ALL"),
)
_SOCKETS = ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS", "SSH_AUTH_SOCK")
_STEERS_GIT = ("config", "config.worktree", "hooks", "modules", "worktrees", "commondir", "gitdir")


def program(context: Context, name: str) -> str | None:
    return find_program(name, context.environment, outside=access.writable_roots(context))


def obstacle(context: Context) -> str | None:
    """Why no command can be confined here, if that is so."""
    bwrap = program(context, "bwrap")
    return probe(bwrap) if bwrap else "bubblewrap is not installed"


@functools.cache
def probe(bwrap: str) -> str | None:
    trial = [bwrap, *_ISOLATION, "--unshare-net", "/bin/sh", "-c", ":"]
    done = subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, text=True, env={})
    return f"bubblewrap cannot run here ({done.stderr.strip()})" if done.returncode else None


def confined(context: Context, argv: list[str], also_writable: Iterable[Path] = ()) -> list[str]:
    """The command line that runs `argv` as the run's settings demand."""
    spec = context.spec
    if not spec.confined:
        return argv
    if not (bwrap := program(context, "bwrap")):
        raise ToolError("Commands cannot be confined: bubblewrap is not installed.")
    line, sealed = [bwrap, *_ISOLATION], []
    # A deeper mount goes over a shallower one, and for one path the later rule holds.
    mounts = dict(_mounts(context)) | dict.fromkeys(also_writable, "--bind")
    for path, how in sorted(_pinned(mounts).items()):
        if how in ("--bind", "--ro-bind"):
            line += [how, str(path), str(path)]
        elif not path.is_dir():
            line += ["--ro-bind", "/dev/null", str(path)]
        else:
            line += ["--tmpfs", str(path)]
            sealed += ["--remount-ro", str(path)] if how == "hide" else []
    line += [] if spec.sandbox_network else ["--unshare-net"]
    line += [word for name in _SOCKETS for word in ("--unsetenv", name)]
    place = ["--setenv", "TMPDIR", str(access.scratch(context)), "--chdir", str(real(spec.cwd))]
    return [*line, *sealed, *place, "--", *argv]


def git_in(context: Context, folder: Path, also_writable: Iterable[Path] = ()) -> Git:
    """Confined like the run's commands, which could have left a filter for git to run."""
    return Git(folder, context.environment, lambda argv: confined(context, argv, also_writable))


def _mounts(context: Context) -> Iterator[tuple[Path, str]]:
    def each(how: str, paths: Iterable[Path]) -> Iterator[tuple[Path, str]]:
        # Mounting a link would expose whatever a command had pointed it at.
        return ((p, how) for p in paths if p.exists() and real(p) == p and p != p.parent)

    roots, homes = access.writable_roots(context), access.homes(context)
    writing = "--ro-bind" if context.spec.mode == "plan" else "--bind"
    named = (context.environment.get(name, "") for name in _SOCKETS)
    sockets = (value.removeprefix("unix:path=").partition(",")[0] for value in named)
    yield from each("hide", (real(s) for s in ("/run", "/var/run", *sockets) if os.path.isabs(s)))
    yield from each("hide", (folder for paths in homes for folder in (paths.home, paths.data)))
    yield from each("empty", map(real, ("/tmp", "/var/tmp")))
    yield from each("--ro-bind", [real("/etc/resolv.conf"), real(context.paths.home / "skills")])
    tops = {top for root in roots if (top := repository_root(root))}
    yield from each("--ro-bind", [real(context.spec.cwd), *tops])
    if checkout := context.spec.checkout:  # a worktree's hooks and skills are there
        yield from each("--ro-bind", [Path(checkout.origin)])
    yield from each(writing, roots)
    for top in tops:
        own, shared = _git_folders(top, roots)
        yield from each("--ro-bind", [top / ".git", shared])
        yield from each(writing, [own, *(shared / name for name in ("objects", "refs", "logs"))])
        yield from each("--ro-bind", (own / name for name in _STEERS_GIT))
    yield from each("--ro-bind", (root / access.IGNORE_FILE for root in roots))
    executed = access.executed_places(context)
    yield from each("--ro-bind", (p for p in executed if any(map(p.is_relative_to, roots))))
    yield from each("hide", access.private_places(context))
    yield private_dir(access.scratch(context)), "--bind"


def _git_folders(top: Path, roots: list[Path]) -> tuple[Path, Path]:
    """A working tree's own git folder, and the one that it shares with other worktrees.

    A command can write a `.git` file, so one is believed only if what it names points back.
    """
    entry = top / ".git"
    if not entry.is_file():
        return entry, entry
    own = real(top / os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip())
    back = own / "gitdir"
    if (
        own.parent.name == "worktrees"
        and not any(map(own.is_relative_to, roots))
        and back.is_file()
        and real(own / os.fsdecode(back.read_bytes()).strip()) == entry
    ):
        return own, own.parent.parent
    return entry / "none", entry


def _pinned(mounts: dict[Path, str]) -> dict[Path, str]:
    """Also mount the folders on the way to each: a writable one could be renamed from over it,
    and one made in an empty /tmp would seem to take writes."""
    pinned = dict(mounts)
    for path in mounts:
        between = list(itertools.takewhile(lambda folder: folder not in mounts, path.parents))
        above = mounts.get(between[-1].parent) if between else None
        if above == "--bind":
            pinned |= dict.fromkeys(between, "--bind")
        elif above == "empty":
            pinned[between[-1]] = "hide"
    return pinned
