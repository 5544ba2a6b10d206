"""All of a session's checkpoints: shown, undone one by one, or rewound to a moment."""

import base64
import os
import shutil
from collections.abc import Mapping

from clined.core.errors import ClinedError, GitError
from clined.core.messages import Json
from clined.host.checkpoints import reverting
from clined.host.checkpoints.checkpoint import Checkpoint, folder_of
from clined.host.checkpoints.states import Change
from clined.host.git import Git
from clined.host.paths import Paths
from clined.store.files import private_dir


class History:
    """It blocks on git. Only one may be in use for a session."""

    def __init__(
        self, paths: Paths, session_id: str, environment: Mapping[str, str], ends: Mapping[str, int]
    ) -> None:
        """`ends` says when each run ended: the hub may have ended one with its checkpoint open."""
        self._paths, self._session_id = paths, session_id
        self._all = Checkpoint.all_of(paths, session_id, lambda top: Git(top, environment))
        for checkpoint in self._all:
            if checkpoint.run_id in ends:
                checkpoint.seal(ends[checkpoint.run_id])

    def diff(self) -> list[Json]:
        runs = []
        for checkpoint in (c for c in self._all if not c.undone):
            change = checkpoint.so_far()
            patch = reverting.patch(checkpoint.tree, change)
            report = _report(checkpoint, change) | {"diff": patch.decode(errors="replace")}
            if report["diff"].encode() != patch:
                report["diffBase64"] = base64.b64encode(patch).decode()
            if patch or report["leftOut"]:
                runs.append(report)
        return runs

    def undo(self, undo_id: str, *, redo: bool, force: bool) -> Json:
        """Asked again under the same id, it only repeats its report."""
        checkpoint = next((c for c in self._all if c.record.undo_id == undo_id), None)
        if checkpoint is None:
            checkpoint = self._next(redo)
            checkpoint.reverse(force=force, undo_id=undo_id)
        return _report(checkpoint, checkpoint.record.changes[-1])

    def rewind(self, since: int) -> None:
        """Undo every run that began at `since` or later, or none."""
        undone = []
        try:
            for checkpoint in reversed(self._all):
                if checkpoint.record.taken >= since and not checkpoint.undone:
                    checkpoint.reverse(force=False)
                    undone.append(checkpoint)
        except (ClinedError, OSError):
            for checkpoint in reversed(undone):
                checkpoint.reverse(force=False)
            raise

    def share_with(self, session_id: str) -> None:
        """Hard links are enough: no file of a checkpoint is ever written in place."""
        if self._all:
            private_dir(self._paths.output(session_id))
            ours, theirs = (folder_of(self._paths, s) for s in (self._session_id, session_id))
            shutil.copytree(ours, theirs, symlinks=True, copy_function=os.link)

    def _next(self, redo: bool) -> Checkpoint:
        order = sorted(self._all, key=lambda c: c.record.updated) if redo else self._all
        for checkpoint in (c for c in reversed(order) if c.undone == redo):
            if reverting.differing(checkpoint.tree, checkpoint.so_far()):
                return checkpoint
        verb = "redo" if redo else "undo"
        raise GitError(f"session {self._session_id} has no changes to {verb}")


def _report(checkpoint: Checkpoint, change: Change) -> Json:
    own = checkpoint.record.changes[0] if checkpoint.record.changes else change
    files = reverting.differing(checkpoint.tree, change)
    missed = sorted(own.before.missed | own.after.missed)
    return {
        "runId": checkpoint.run_id,
        "files": [name.decode(errors="replace") for name in files],
        "leftOut": [name.decode(errors="replace") for name in missed],
    }
