"""A disposable SQLite file that follows the log.

Its cursor commits with its data, so it never skips or repeats an event, whichever process
updates it. A file that is missing, damaged, of another version or ahead of the log is remade.
"""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, TypeVar

import apsw
import msgspec

from clined.core.errors import DamagedLogError
from clined.core.events import Record
from clined.core.events.session import SessionErased
from clined.store import database
from clined.store.database import scalar, transaction
from clined.store.log import Log, record_from

T = TypeVar("T")

_BATCH = 2000
_DAMAGE = (apsw.CorruptError, apsw.NotADBError, msgspec.DecodeError, UnicodeDecodeError)


class Projection:
    version: ClassVar[int]  # raise it whenever the schema or the fold changes
    schema: ClassVar[str]

    def __init__(self, path: Path, log: Log) -> None:
        self.path = path
        self.log = log
        self._db: apsw.Connection | None = None
        self._inode = 0

    def apply(self, record: Record) -> None:
        """Take in one event, inside the batch's transaction."""
        raise NotImplementedError

    def skip(self, stream: str, error: DamagedLogError) -> None:
        """Take note of an event that cannot be read."""

    def finish_batch(self) -> None:
        """Write out what `apply` has gathered."""

    def start_batch(self) -> None:
        """Forget what a failed batch had gathered."""

    @property
    def db(self) -> apsw.Connection:
        if self._db is None:
            self._db = self._open()
        return self._db

    def query(self, read: Callable[[], T]) -> T:
        """Catch up, then `read`. Damage found on the way costs a rebuild, not an error."""
        try:
            self._catch_up()
            return read()
        except (*_DAMAGE, apsw.SQLError):
            self.rebuild()
            return read()

    def catch_up(self) -> None:
        self.query(lambda: None)

    def rebuild(self, progress: Callable[[int], None] | None = None) -> None:
        self.close()
        database.remove(self.path)
        self._catch_up(progress)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _open(self) -> apsw.Connection:
        db = database.connect(self.path)
        self._inode = self.path.stat().st_ino
        db.pragma("synchronous", "NORMAL")
        db.pragma("secure_delete", "ON")
        db.pragma("wal_autocheckpoint", 200)
        if not db.pragma("user_version"):
            database.make_erasable(db)
            with transaction(db):
                if not db.pragma("user_version"):
                    db.execute("CREATE TABLE cursor (sequence INTEGER, stream TEXT)")
                    db.execute("INSERT INTO cursor VALUES (0, '')")
                    db.execute(self.schema)
                    db.pragma("user_version", self.version)
        return db

    def _catch_up(self, progress: Callable[[int], None] | None = None) -> None:
        if self._db and not (self.path.exists() and self.path.stat().st_ino == self._inode):
            self.close()
        if self._db is None and not self._fits_log():
            self.close()
            database.remove(self.path)
        head = self.log.head()
        while next(self.log.rows(None, self._cursor(), head), None):
            with transaction(self.db):
                count = self._batch(head)
            if progress:
                progress(count)

    def _cursor(self) -> int:
        return int(scalar(self.db, "SELECT sequence FROM cursor"))

    def _fits_log(self) -> bool:
        """A power cut or a restore can take events from the log that this file has seen."""
        if self.db.pragma("user_version") != self.version:
            return False
        [(sequence, stream)] = self.db.execute("SELECT * FROM cursor")
        if not sequence or self.log.sequences(stream, sequence - 1, sequence, 1):
            return True
        return isinstance(next((r.event for r in self.log.read(stream)), None), SessionErased)

    def _batch(self, head: int) -> int:
        self.start_batch()
        count = 0
        for row in itertools.islice(self.log.rows(None, self._cursor(), head), _BATCH):
            count, last = count + 1, (row[0], row[1])
            try:
                self.apply(record_from(row))
            except DamagedLogError as error:
                self.skip(row[1], error)
        if count:
            self.finish_batch()
            self.db.execute("UPDATE cursor SET sequence = ?, stream = ?", last)
        return count
