"""Keys and environments, kept out of the log.

They lie in 0600 files in the runtime folder, so they outlive the hub but not the machine.
"""

import contextlib
from pathlib import Path

import msgspec

from clined.core.spec import Secrets
from clined.host.paths import Paths
from clined.store.files import write_private


class Vault:
    """Holds secrets for one run or, where `run_id` is empty, for a whole session."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._folder: Path | None = None
        self._unsaved: dict[Path, Secrets] = {}

    def put(self, session_id: str, run_id: str, secrets: Secrets) -> None:
        self._find_folder()  # each time: once it is cleaned from /tmp, anyone can take its name
        path = self._path(session_id, run_id)
        try:
            write_private(path, msgspec.json.encode(secrets))
        except OSError:
            self._unsaved[path] = secrets

    def get(self, session_id: str, run_id: str = "") -> Secrets | None:
        path = self._path(session_id, run_id)
        with contextlib.suppress(FileNotFoundError, msgspec.DecodeError):
            return self._unsaved.get(path) or msgspec.json.decode(path.read_bytes(), type=Secrets)
        return None

    def discard(self, session_id: str, run_id: str = "") -> None:
        path = self._path(session_id, run_id)
        self._unsaved.pop(path, None)
        path.unlink(missing_ok=True)

    def discard_runs(self) -> None:
        """For when every run was ended behind the hub's back, as by a restore."""
        for path in self._path("", "").parent.glob("*:?*"):
            path.unlink(missing_ok=True)

    def _path(self, session_id: str, run_id: str) -> Path:
        return (self._folder or self._find_folder()) / f"{session_id}:{run_id}"

    def _find_folder(self) -> Path:
        self._paths.make_runtime()
        self._folder = self._paths.runtime / "secrets"
        return self._folder
