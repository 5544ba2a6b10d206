"""Shows a change, and takes it out of the working tree as it is now, keeping all other work."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from clined.core.errors import GitError
from clined.host.checkpoints.states import Change, State, WorkingTree, entry
from clined.host.workfiles import write_atomically

_DIFF = ("diff", "--no-index", "--no-prefix", "--no-ext-diff", "--no-textconv", "--no-color")


@dataclass(frozen=True)
class Version:
    """A file's bytes, or a link's target."""

    content: bytes
    mode: int

    @classmethod
    def of(cls, top: Path, name: bytes) -> "Version | None":
        if not (info := entry(top, name)):
            return None
        path = top / os.fsdecode(name)
        link = stat.S_ISLNK(info.st_mode)
        return cls(os.readlink(bytes(path)) if link else path.read_bytes(), info.st_mode)


def _kind(version: Version) -> int:
    """As much of a mode as git records."""
    return stat.S_IFMT(version.mode) | version.mode & stat.S_IXUSR


def _same(one: Version | None, other: Version | None) -> bool:
    if one is None or other is None:
        return one is other
    return one.content == other.content and _kind(one) == _kind(other)


@contextlib.contextmanager
def _sides(tree: WorkingTree, change: Change) -> Iterator[tuple[list[bytes], Path, Path]]:
    """The files that differ, and folders that hold them as they were before and after."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, names = Path(temporary).resolve(), tree.touched(change)
        a = tree.lay_out(change.before, names, folder / "a")
        b = tree.lay_out(change.after, names, folder / "b")
        yield [name for name in names if not _same(Version.of(a, name), Version.of(b, name))], a, b


def differing(tree: WorkingTree, change: Change) -> list[bytes]:
    with _sides(tree, change) as (names, _, _):
        return names


def patch(tree: WorkingTree, change: Change) -> bytes:
    """In the form that `git apply` takes."""
    with _sides(tree, change) as (_, a, b):
        git = replace(tree.git, folder=a.parent)
        return git(*_DIFF, "--no-renames", "--binary", a.name, b.name, accept=range(2))


def plan(tree: WorkingTree, change: Change, now: State, force: bool) -> dict[bytes, Version | None]:
    """What each file is to become. With `force`, a clash goes to the earlier version."""
    top, wanted, clashes = tree.git.folder, dict[bytes, Version | None](), []
    with _sides(tree, change) as (names, a, b):
        for name in names:
            before, after, current = (Version.of(folder, name) for folder in (a, b, top))
            if name in now.missed and not _same(current, before):
                raise GitError(f"{os.fsdecode(name)} is too big to keep a copy of: move it away")
            if _same(current, before) or not now.covers(name):
                continue
            target = before
            if not _same(current, after):
                merged = _merge(tree, name, top, b, a)
                clashes += [name] if merged is None else []
                target = merged or before
            if target and current and _kind(target) == _kind(current):
                target = replace(target, mode=current.mode)
            wanted[name] = target
    if clashes and not force:
        listed = ", ".join(map(os.fsdecode, clashes[:10]))
        raise GitError(f"nothing was changed, as later edits clash in {listed}: --force drops them")
    going = {top / os.fsdecode(name) for name, version in wanted.items() if not version}
    for name, version in wanted.items():
        if version and (obstacle := _in_the_way(top / os.fsdecode(name), going)):
            raise GitError(f"nothing was changed, as {obstacle} is in the way: move it")
    return wanted


def _merge(tree: WorkingTree, name: bytes, ours: Path, base: Path, theirs: Path) -> Version | None:
    entries = [entry(folder, name) for folder in (ours, base, theirs)]
    if len(modes := [e.st_mode for e in entries if e and stat.S_ISREG(e.st_mode)]) < 3:
        return None
    done = tree.git.run("merge-file", "-p", *(f / os.fsdecode(name) for f in (ours, base, theirs)))
    mode = modes[2] if (modes[1] ^ modes[2]) & stat.S_IXUSR else modes[0]
    return None if done.returncode else Version(done.stdout, mode)


def _in_the_way(path: Path, going: set[Path]) -> Path | None:
    def is_folder(path: Path) -> bool:
        return path.is_dir() and not path.is_symlink()

    if going.intersection(path.parents):
        return None
    near = [*path.parents, *(path.rglob("*") if is_folder(path) else ())]
    return next(
        (p for p in near if os.path.lexists(p) and not is_folder(p) and p not in going), None
    )


def carry_out(tree: WorkingTree, wanted: dict[bytes, Version | None]) -> None:
    scope = tree.git.folder / tree.scope
    for name, version in sorted(wanted.items(), key=lambda item: item[1] is not None):
        path = tree.git.folder / os.fsdecode(name)
        if version is None:
            path.unlink()
            with contextlib.suppress(OSError):  # at the first folder that holds something
                while scope in (path := path.parent).parents:
                    path.rmdir()
            continue
        if path.is_dir() and not path.is_symlink():
            for folder, _, _ in os.walk(path, topdown=False):
                os.rmdir(folder)
        if stat.S_ISLNK(version.mode):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            os.symlink(version.content, path)
        else:
            write_atomically(path, version.content, version.mode)
