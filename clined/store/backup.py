"""Backups: one SQLite file that holds the log as it stood at one moment.

The log is only read, so runs go on meanwhile. A backup gets its name only once it is whole,
checked and on disk, and older ones are removed only after that.
"""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import apsw
from msgspec import Struct

from clined.core.errors import DamagedLogError, StoreError, UsageError
from clined.core.ids import iso, now_ms
from clined.store import database
from clined.store.files import flush, open_private, private_dir
from clined.store.integrity import log_problems
from clined.store.log import Log
from clined.store.migrations import check_format
from clined.store.progress import Progress

_DATED = re.compile(r"clined-(\w+)-\d{8}T\d{6}\.\d{3}Z\.db")


class Backup(Struct, rename="camel"):
    path: str
    bytes: int
    events: int
    last_sequence: int
    removed: list[str] = []


def stamp() -> str:
    """The time, for a file's name."""
    return re.sub("[-:]", "", iso(now_ms()))


def dated(folder: Path) -> dict[str, list[Path]]:
    """The backups in a folder, oldest first, by the key of the data folder that they are of."""
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.iterdir()):
        if match := _DATED.fullmatch(path.name):
            found.setdefault(match[1], []).append(path)
    return found


def back_up_into(log: Log, folder: Path, key: str, keep: int | None, progress: Progress) -> Backup:
    """Write a dated file, and remove all but the `keep` newest of those with the same `key`."""
    with _draft(private_dir(folder) / f".clined-{key}.partial") as draft:
        target = folder / f"clined-{key}-{stamp()}.db"
        backup = _write(log, draft, target, progress)
        # The new one stays even if the clock was set back.
        older = [path for path in dated(folder)[key] if path != target]
        for path in older[::-1][keep - 1 :] if keep else ():
            path.unlink()
            backup.removed.append(str(path))
    return backup


def back_up(log: Log, target: Path, progress: Progress) -> Backup:
    if target.exists() and (target.samefile(log.path) or not _is_replaceable(target)):
        raise UsageError(f"{target} exists and is not a backup: choose another name")
    with _draft(target.with_name(f".{target.name}.partial")) as draft:
        return _write(log, draft, target, progress)


def _is_replaceable(path: Path) -> bool:
    """Whether it is empty, or an earlier backup. A log that is in WAL mode is someone's own."""
    if not path.is_file() or not path.stat().st_size:
        return path.is_file()
    with contextlib.suppress(StoreError), contextlib.closing(open_backup(path)) as db:
        return bool(db.pragma("journal_mode") != "wal")
    return False


def open_backup(path: Path) -> apsw.Connection:
    """Open a log to read only. Any other file is refused, and left as it is."""
    try:
        db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
        if not check_format(db):
            raise StoreError(f"{path} is empty, not a clined log")
    except apsw.Error as error:
        raise StoreError(f"{path} is not a clined log, or is damaged ({error})") from error
    return db


def copy_log(source: apsw.Connection, target: Path, progress: Progress) -> None:
    """Copy to a file that needs no WAL beside it, and so can be read on read-only media."""
    with (
        open(open_private(target), "rb") as file,
        contextlib.closing(apsw.Connection(str(target))) as copy,
    ):
        copy.pragma("journal_mode", "OFF")
        for done, total in database.copy(source, copy):
            os.fdatasync(file)  # one large flush at the end would hold up the log's own
            progress("copying the log", done, total)
        copy.pragma("journal_mode", "WAL")  # as the copied header says, so that it can be left
        copy.pragma("journal_mode", "DELETE")


def _write(log: Log, draft: Path, target: Path, progress: Progress) -> Backup:
    try:
        copy_log(log.db, draft, progress)
        with contextlib.closing(open_backup(draft)) as copy:
            if problem := next(log_problems(copy, progress), None):
                raise DamagedLogError(
                    f"no backup was written, because {problem.message}: run `clined verify`"
                )
            [(events, last)] = copy.execute("SELECT count(*), max(sequence) FROM events")
    except apsw.Error as error:
        raise StoreError(f"cannot write {target} ({error}): no backup was written") from error
    flush(draft)
    draft.replace(target)
    flush(target.parent)
    return Backup(str(target), target.stat().st_size, events, last or 0)


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """A name that one backup at a time writes to. What a killed one left there is dropped."""
    while True:
        with open(open_private(path, os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                try:
                    file.truncate()
                    yield path
                finally:
                    if path.exists() and os.path.samestat(path.stat(), os.fstat(file.fileno())):
                        database.remove(path)
                return
        time.sleep(0.001)  # the rival has renamed it; the next dated name must differ from its own
