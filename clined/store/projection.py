"""A disposable SQLite file that follows the log.

Its cursor commits with its data, so it never skips or repeats an event, whichever process
updates it. A file that is missing, damaged, of another version or ahead of the log is remade.
"""

import contextlib
import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import apsw
import msgspec

from clined.core.errors import DamagedLogError
from clined.core.events import Record
from clined.store import database
from clined.store.database import scalar, transaction
from clined.store.log import TOMBSTONE, Log, record_from
from clined.store.progress import Progress, unwatched

T = TypeVar("T")

_BATCH = 2000
_STEP = 200
DAMAGE = (
    apsw.CorruptError,
    apsw.NotADBError,
    apsw.SQLError,
    msgspec.DecodeError,
    UnicodeDecodeError,
)


class Projection:
    version: ClassVar[int]  # raise it whenever the schema or the fold changes
    schema: ClassVar[str]
    kinds: ClassVar[frozenset[str] | None] = None  # of the events that `apply` needs, if not all
    eager: ClassVar[bool] = True  # if not, it is updated when asked, or when there is time
    chores: ClassVar[tuple[str, ...]] = ()  # tables of work to do, which a rebuild need not match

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

    def check(self) -> None:
        """Raise one of `DAMAGE` for a fault that a comparison of the tables would miss."""

    @property
    def db(self) -> apsw.Connection:
        if self._db is None:
            db = database.connect(self.path)
            self._inode = self.path.stat().st_ino
            self._db = self._set_up(db)
        return self._db

    def query(self, read: Callable[[], T]) -> T:
        """Catch up, then `read`. Damage found on the way costs a rebuild, not an error."""

        def caught_up() -> T:
            self.advance()
            return read()

        return self._mending(caught_up)

    def catch_up(self) -> None:
        self._mending(self.advance)

    def step(self) -> bool:
        """Catch up by a few events. False if there were none."""
        return self._mending(lambda: self._batch(self.log.head(), _STEP))

    def advance(self, progress: Progress = unwatched) -> None:
        head, done = self.log.head(), 0
        total = self.log.count() if progress is not unwatched else 0
        while self._batch(head, _BATCH):
            progress(f"building {self.path.name}", done := done + _BATCH, total)

    def rebuild(self, progress: Progress = unwatched) -> None:
        """Build afresh to one side, then take that content in one transaction."""
        with contextlib.closing(self.remade(progress)) as fresh:
            self._mending(lambda: deque(database.copy(fresh.db, self.db), maxlen=0))
        database.shrink(self.db)

    def remade(self, progress: Progress) -> Self:
        """A twin that is built from the log."""
        twin = self._twin(self._set_up(apsw.Connection("")))
        twin.advance(progress)
        return twin

    def copied(self) -> Self | None:
        """A twin that holds what the file does, if there is one."""
        if not self.path.exists():
            return None
        db = apsw.Connection("")
        with contextlib.closing(database.connect(self.path)) as source:
            deque(database.copy(source, db), maxlen=0)
        return self._twin(db)

    def fits_log(self) -> bool:
        """A power cut or a restore can take events from the log that this file has seen."""
        if self.db.pragma("user_version") != self.version:
            return False
        match self.db.execute("SELECT * FROM cursor").fetchall():
            case [(int(sequence), str(stream))]:
                there = not sequence or self.log.sequences(stream, sequence - 1, sequence, 1)
                return bool(there) or self.log.last(stream, TOMBSTONE) > sequence
        return False

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _twin(self, db: apsw.Connection) -> Self:
        """It lives in a file without a name, so no crash can leave it behind."""
        twin = copy.copy(self)
        twin._db = db
        return twin

    def _set_up(self, db: apsw.Connection) -> apsw.Connection:
        db.pragma("synchronous", "NORMAL")
        db.pragma("secure_delete", "ON")
        db.pragma("wal_autocheckpoint", 200)
        db.pragma("journal_size_limit", 4 << 20)
        if not db.pragma("user_version"):
            database.make_erasable(db)
            with transaction(db):
                if not db.pragma("user_version"):
                    db.execute("CREATE TABLE cursor (sequence INTEGER, stream TEXT)")
                    db.execute("INSERT INTO cursor VALUES (0, '')")
                    db.execute(self.schema)
                    db.pragma("user_version", self.version)
        return db

    def _mending(self, work: Callable[[], T]) -> T:
        if self._db and not (self.path.exists() and self.path.stat().st_ino == self._inode):
            self.close()
        with contextlib.suppress(*DAMAGE):
            if self._db or self.fits_log():
                return work()
        self.close()
        database.remove(self.path)
        return work()

    def _rows(self, head: int) -> Iterator[Sequence[Any]]:
        return self.log.rows(None, scalar(self.db, "SELECT sequence FROM cursor"), head)

    def _batch(self, head: int, size: int) -> bool:
        if not next(self._rows(head), None):
            return False
        with transaction(self.db):
            self.start_batch()
            row = None
            for row in itertools.islice(self._rows(head), size):
                try:
                    if self.kinds is None or row[3] in self.kinds:
                        self.apply(record_from(row))
                except DamagedLogError as error:
                    self.skip(str(row[1]), error)
            if row:
                self.finish_batch()
                self.db.execute("UPDATE cursor SET sequence = ?, stream = ?", row[:2])
        return True
