"""A working tree at one moment: its HEAD, and copies of the files that differ from it.

Taking one costs a `git status` and those copies, however large the repository is.
"""

import hashlib
import os
import shutil
import stat
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from clined.host.git import Git
from clined.store.files import private_dir

MAX_FILE_BYTES = 32 << 20
MAX_BYTES = 256 << 20
MAX_FILES = 10_000
_SETTLED_NS = 2_000_000_000  # a file changed more lately could change again with the same times

_STATUS = (
    *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
    *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=all"),
)
_FIELDS_BEFORE_PATH = {b"1": 8, b"u": 10, b"?": 1, b"!": 1}


class State(Struct):
    """Names are bytes, as git gives them, from the top of the working tree."""

    head: str | None = None
    copies: dict[bytes, str | None] = {}  # None for a file that was deleted
    left_out: set[bytes] = set()  # files and folders that are none of our business
    missed: set[bytes] = set()  # those of them that the user should hear of

    def covers(self, name: bytes) -> bool:
        while name and name not in self.left_out:
            name = os.path.dirname(name)
        return not name


class Change(Struct):
    before: State
    after: State

    def covers(self, name: bytes) -> bool:
        return self.before.covers(name) and self.after.covers(name)

    def trimmed(self) -> "Change":
        """Forget the copies that are the same on both sides, or that one side left out."""
        for name, _ in self.before.copies.items() & self.after.copies.items():
            del self.before.copies[name], self.after.copies[name]
            if self.before.head != self.after.head:
                self.after.left_out.add(name)
        for state in (self.before, self.after):
            state.copies = {name: c for name, c in state.copies.items() if self.covers(name)}
        return self


def entry(top: Path, name: bytes) -> os.stat_result | None:
    """The file or link of this name under `top`, if there is one that no link leads to."""
    path = top / os.fsdecode(name)
    try:
        info = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    plain = stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)
    return info if plain and os.path.realpath(path.parent) == str(path.parent) else None


@dataclass(frozen=True)
class WorkingTree:
    """The part of a working tree under `scope`, less `own`, with a `store` for copies."""

    git: Git
    scope: str
    own: Collection[Path]
    store: Path

    def state(self) -> State:
        state, top = State(), self.git.folder
        state.left_out = {bytes(p.relative_to(top)) for p in self.own if p.is_relative_to(top)}
        dirty = []
        for line in self.git(*_STATUS, "--", f":(literal){self.scope}").split(b"\0"):
            if line.startswith(b"# branch.oid ") and not line.endswith(b"(initial)"):
                state.head = line.split()[-1].decode()
            elif fields := _FIELDS_BEFORE_PATH.get(line[:1]):
                name = line.split(b" ", fields)[-1]
                if line[:1] == b"!" or name.endswith(b"/"):  # ignored, or another repository
                    state.left_out.add(name.rstrip(b"/"))
                else:
                    dirty.append(name)
        self._copy(state, filter(state.covers, dirty))
        return state

    def _copy(self, state: State, names: Iterable[bytes]) -> None:
        size = count = 0
        for name in names:
            info = entry(self.git.folder, name) if count < MAX_FILES else None
            try:
                if count >= MAX_FILES or (
                    info and info.st_size > min(MAX_FILE_BYTES, MAX_BYTES - size)
                ):
                    state.missed.add(name)
                elif info:
                    state.copies[name] = self._keep(name, info)
                    size, count = size + info.st_size, count + 1
                else:
                    state.copies[name] = None
            except (PermissionError, FileNotFoundError):
                state.missed.add(name)
        state.left_out |= state.missed

    def _keep(self, name: bytes, info: os.stat_result) -> str:
        """A copy is named after the file's times, so one that has not changed is copied once."""
        settled = time.time_ns() - info.st_ctime_ns > _SETTLED_NS
        version = (name, info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
        label = hashlib.sha256(repr(version).encode() if settled else os.urandom(16)).hexdigest()
        if not os.path.lexists(copy := private_dir(self.store) / label):
            draft = copy.with_name(os.urandom(8).hex())
            shutil.copy(self.git.folder / os.fsdecode(name), draft, follow_symlinks=False)
            draft.replace(copy)
        return label

    def touched(self, change: Change) -> list[bytes]:
        """The files that may differ between the two sides."""
        before, after = change.before, change.after
        names = before.copies.keys() | after.copies.keys()
        if before.head != after.head:
            empty = self.git("hash-object", "-t", "tree", "--stdin").decode().strip()
            sides = before.head or empty, after.head or empty
            options = "-r", "-z", "--name-only", "--ignore-submodules=all"
            listing = self.git("diff-tree", *options, *sides, "--", f":(literal){self.scope}")
            names |= set(filter(None, listing.split(b"\0")))
        return sorted(filter(change.covers, names))

    def lay_out(self, state: State, names: list[bytes], folder: Path) -> Path:
        """Make `folder` hold these files as they were."""
        folder.mkdir()
        if state.head and (wanted := set(names) - state.copies.keys()):
            index = folder.with_suffix(".index")
            self.git("read-tree", "--no-sparse-checkout", state.head, index=index)
            wanted &= set(self.git("ls-files", "-z", index=index).split(b"\0"))
            listing = b"".join(name + b"\0" for name in wanted)
            options = "-z", "--stdin", f"--prefix={folder}/"
            self.git("checkout-index", *options, input=listing, index=index)
        for name in names:
            if label := state.copies.get(name):
                (path := folder / os.fsdecode(name)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(self.store / label, path, follow_symlinks=False)
        return folder
