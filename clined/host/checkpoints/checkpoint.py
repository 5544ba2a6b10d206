"""One run's checkpoint. It lies with the session's saved output, and is erased with it."""

import copy
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec
from msgspec import Struct

from clined.core.errors import StoreError
from clined.core.ids import now_ms
from clined.host.checkpoints import reverting
from clined.host.checkpoints.states import Change, State, WorkingTree, entry
from clined.host.git import Git
from clined.host.paths import Paths
from clined.store.files import write_private

_RECORD = "checkpoint.msgpack"


class Record(Struct):
    top: str
    scope: str
    taken: int
    updated: int = 0
    begun: State | None = None  # of a change that is still being made, or was cut off
    # The run's own change, then its undo, then that one's redo, and so on.
    changes: list[Change] = []
    undo_id: str = ""  # of the request that made the last of them


def folder_of(paths: Paths, session_id: str) -> Path:
    return paths.output(session_id) / "checkpoints"


class Checkpoint:
    def __init__(self, paths: Paths, folder: Path, record: Record, git: Git) -> None:
        self.run_id = folder.name
        self.record = record
        self._folder = folder
        scope = git.folder / record.scope
        own = [folder for folder in (paths.home, paths.data) if scope in folder.parents]
        self.tree = WorkingTree(git, record.scope, own, folder / "copies")

    @classmethod
    def take(cls, paths: Paths, session_id: str, run_id: str, git: Git, workspace: Path) -> None:
        """Do nothing if the run has one."""
        if workspace in (paths.home, paths.data):
            raise StoreError("the workspace is clined's own folder")
        if not ((folder := folder_of(paths, session_id) / run_id) / _RECORD).exists():
            record = Record(str(git.folder), str(workspace.relative_to(git.folder)), now_ms())
            checkpoint = cls(paths, folder, record, git)
            record.begun = checkpoint.tree.state()
            checkpoint._save()

    @classmethod
    def all_of(
        cls, paths: Paths, session_id: str, git_at: Callable[[Path], Git], run_id: str = "*"
    ) -> list["Checkpoint"]:
        """Oldest first."""
        found = []
        for path in folder_of(paths, session_id).glob(f"{run_id}/{_RECORD}"):
            try:
                record = msgspec.msgpack.decode(path.read_bytes(), type=Record)
            except msgspec.DecodeError:
                raise StoreError(f"the checkpoint in {path.parent} is damaged: remove it") from None
            found.append(cls(paths, path.parent, record, git_at(Path(record.top))))
        return sorted(found, key=lambda checkpoint: checkpoint.record.taken)

    @property
    def undone(self) -> bool:
        return len(self.record.changes) % 2 == 0 and bool(self.record.changes)

    def so_far(self, ended: int | None = None) -> Change:
        """The run's change. If its end was not seen, files changed after `ended` are not its."""
        if self.record.changes:
            return self.record.changes[0]
        assert self.record.begun
        change = Change(copy.deepcopy(self.record.begun), self.tree.state())
        for name in self.tree.touched(change) if ended else ():
            info = entry(self.tree.git.folder, name)
            if info and ended and info.st_ctime_ns > (ended + 1) * 1_000_000:
                change.after.left_out.add(name)
                change.after.missed.add(name)
        return change.trimmed()

    def seal(self, ended: int | None = None) -> None:
        if not self.record.changes:
            self._add(self.so_far(ended))

    def discard_if_empty(self) -> None:
        before, after = msgspec.structs.astuple(self.record.changes[0])
        if before.head == after.head and not (before.copies or after.copies or after.missed):
            shutil.rmtree(self._folder)

    def reverse(self, *, force: bool, undo_id: str = "") -> list[str]:
        """Undo the run or, if it is undone, redo it. Returns the files that were changed."""
        now = self.tree.state()
        wanted = reverting.plan(self.tree, self.record.changes[-1], now, force)
        self.record.begun = before = self.record.begun or now
        self._save()
        reverting.carry_out(self.tree, wanted)
        self.record.undo_id = undo_id
        self._add(Change(before, self.tree.state()).trimmed())
        return list(map(os.fsdecode, wanted))

    def _add(self, change: Change) -> None:
        self.record.changes.append(change)
        self.record.begun = None
        self._save()
        states = (state for c in self.record.changes for state in (c.before, c.after))
        needed = {label for state in states for label in state.copies.values()}
        for kept in list(self.tree.store.glob("*")):
            if kept.name not in needed:
                kept.unlink()

    def _save(self) -> None:
        self.record.updated = now_ms()
        write_private(self._folder / _RECORD, msgspec.msgpack.encode(self.record), durable=True)
