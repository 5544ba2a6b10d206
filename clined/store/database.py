"""Opening SQLite files, and writing to them."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw

from clined.store.files import private_dir

BUSY_TIMEOUT_MS = 30_000
_STEP_PAGES = 1024
_SHRINK_TIMEOUT_MS = 100  # writers wait while it does
_CHECKPOINT_TRIES = 8
_YIELD_SECONDS = 0.005


def connect(path: Path) -> apsw.Connection:
    """Open `path`, creating it privately. SQLite gives its WAL the same mode."""
    if not path.exists():
        private_dir(path.parent)
        # Not open() and close(): that would drop this process's POSIX locks on the file.
        with suppress(FileExistsError):
            os.mknod(path, 0o600)
    db = apsw.Connection(str(path))
    db.set_busy_timeout(BUSY_TIMEOUT_MS)
    return db


def scalar(db: apsw.Connection, sql: str, *values: Any) -> Any:
    """The first column of the first row, or None."""
    rows = db.execute(sql, values).fetchall()
    return rows[0][0] if rows else None


@contextmanager
def transaction(db: apsw.Connection) -> Iterator[None]:
    """Take the write lock at once, so that what is read inside stays true until the commit."""
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextmanager
def held_still(db: apsw.Connection) -> Iterator[None]:
    """All that is read inside is of one moment, and no writer has to wait for it."""
    db.execute("BEGIN")
    try:
        scalar(db, "SELECT count(*) FROM sqlite_schema")
        yield
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")  # a commit would fail once a damaged page has been met


def make_erasable(db: apsw.Connection) -> None:
    """Set up a new file in WAL mode, such that deleted rows can be given back to the disk."""
    db.pragma("auto_vacuum", "INCREMENTAL")
    while True:
        try:
            db.pragma("journal_mode", "WAL")
        except apsw.BusyError:  # this switch does not wait for a rival, who is making it too
            db.execute("BEGIN IMMEDIATE; COMMIT")
        else:
            return


def shrink(db: apsw.Connection) -> bool:
    """Give free pages back and empty the WAL. False if a reader or the disk prevents it for now."""
    db.set_busy_timeout(_SHRINK_TIMEOUT_MS)
    try:
        if not _empty_wal(db):
            return False
        for _ in range(0, db.pragma("freelist_count"), _STEP_PAGES):
            db.execute(f"PRAGMA incremental_vacuum({_STEP_PAGES})").fetchall()
            time.sleep(_YIELD_SECONDS)  # lets other writers in
        return _empty_wal(db)
    except (apsw.BusyError, apsw.FullError, apsw.IOError, apsw.ReadOnlyError, apsw.CorruptError):
        return False
    finally:
        db.set_busy_timeout(BUSY_TIMEOUT_MS)


def _empty_wal(db: apsw.Connection) -> bool:
    """Truncating shuts writers out, so it is tried only once no reader is in the way."""
    for _ in range(_CHECKPOINT_TRIES):
        [(busy, frames, moved)] = db.execute("PRAGMA wal_checkpoint(PASSIVE)")
        if not busy and frames == moved:
            return not scalar(db, "PRAGMA wal_checkpoint(TRUNCATE)")
        time.sleep(_YIELD_SECONDS)
    return False


def copy(source: apsw.Connection, target: apsw.Connection) -> Iterator[tuple[int, int]]:
    """Replace `target` by one state of `source`. Yields the pages done, and their total."""
    with held_still(source):  # or each write would restart the copy
        try:
            with target.backup("main", source, "main") as backup:
                while not backup.step(_STEP_PAGES):
                    yield backup.page_count - backup.remaining, backup.page_count
        except apsw.Error as error:  # a step that fails leaves "not an error" as its message
            full = isinstance(error, apsw.FullError)
            raise type(error)("the disk is full" if full else type(error).__name__) from error


def remove(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
