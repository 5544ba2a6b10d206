"""Reads Cline's data folder, and neither changes nor adds a file in it.

Opened in place, even read-only, a database in WAL mode gets a -shm file, and opened as immutable
it hides the rows that are still in its WAL. So each is copied with its WAL, and the copy is read.
"""

import filecmp
import json
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import apsw
import msgspec

from clined.core.errors import BusyError, StoreError, UsageError
from clined.core.messages import Json
from clined.store import database

_COPY_ATTEMPTS = 50
_COPY_PAUSE_SECONDS = 0.1


def decoded(text: str | bytes) -> Any:
    """JavaScript cuts strings inside surrogate pairs, and the log can hold no half of one."""
    whole = json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace")
    return msgspec.json.decode(whole)


class Source:
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.data = (folder / "data" if (folder / "data").is_dir() else folder).resolve()
        databases = Path(environment.get("CLINE_DB_DATA_DIR") or self.data / "db")
        self.sessions = Path(environment.get("CLINE_SESSION_DATA_DIR") or self.data / "sessions")
        self.files = {name: databases / f"{name}.db" for name in ("sessions", "teams", "cron")}
        self.files["cron"] = Path(environment.get("CLINE_CRON_DB_PATH") or self.files["cron"])
        self._copies: dict[str, apsw.Connection] = {}
        if not any(map(Path.exists, self.files.values())) and not any(self.manifests()):
            raise UsageError(
                f"found nothing of Cline's in {self.data}: name its folder, "
                "as in `clined import ~/.cline`"
            )

    def close(self) -> None:
        for copy in self._copies.values():
            copy.close()

    def rows(self, name: str, table: str, where: str = "true", *values: str) -> Iterator[Json]:
        """The rows, without their nulls. There are none if the file or the table is missing."""
        if name not in self._copies:
            try:
                self._copies[name] = _copy_of(self.files[name])
            except (OSError, apsw.FullError) as error:
                cure = "see that you may read it, and that there is room"
                raise StoreError(f"cannot copy {self.files[name]} ({error}): {cure}") from error
        if (db := self._copies[name]).table_exists(None, table):
            cursor = db.execute(f"SELECT * FROM {table} WHERE {where} ORDER BY rowid", values)
            for row in cursor:
                named = zip(cursor.get_description(), row, strict=True)
                yield {column: value for (column, _), value in named if value is not None}

    def manifests(self) -> Iterator[Path]:
        """Each root session has one, whether or not the database lists it."""
        found = (folder / f"{folder.name}.json" for folder in self.sessions.glob("*/"))
        return filter(Path.exists, found)

    def transcript(self, session_id: str, recorded_path: str) -> Path:
        """The recorded path is that of the folder as it was then, which may have moved."""
        ending = Path(recorded_path).parts[-2:] or (session_id, f"{session_id}.messages.json")
        return self.sessions.joinpath(*ending)


def _copy_of(path: Path) -> apsw.Connection:
    """One state of a database, in a file without a name."""
    copy = apsw.Connection("")
    for _ in range(_COPY_ATTEMPTS):
        if not path.exists():
            return copy
        with tempfile.TemporaryDirectory() as folder, suppress(FileNotFoundError):
            if _copied_at_rest(path, Path(folder)):
                with closing(apsw.Connection(str(Path(folder, path.name)))) as db:
                    deque(database.copy(db, copy), maxlen=0)
                return copy
        time.sleep(_COPY_PAUSE_SECONDS)
    raise BusyError(f"{path} keeps changing: import again when Cline is less busy")


def _copied_at_rest(path: Path, folder: Path) -> bool:
    """False if a write came between, so that the copies may not fit each other."""
    files = [file for file in (path, Path(f"{path}-wal")) if file.exists()]
    for file in files:
        shutil.copyfile(file, folder / file.name)
    return all(filecmp.cmp(file, folder / file.name, shallow=False) for file in files)
