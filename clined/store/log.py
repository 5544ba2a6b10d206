"""The event log: one SQLite file, and the only source of truth.

An append is atomic. It gives each event a checksum, the next number of its stream, and a
sequence that is never reused, because it is at least the time in microseconds. Any number of
processes may have a log open; a `Log` object belongs to one thread at a time.
"""

import time
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import apsw
import msgspec
from msgspec import Struct

from clined.core import events
from clined.core.errors import BusyError, DamagedLogError, StoreError
from clined.core.events import Event, Record
from clined.core.events.session import SessionErased
from clined.core.session import Session
from clined.core.transcript import Transcript
from clined.store.database import connect, transaction
from clined.store.locks import LogLocks
from clined.store.migrations import migrate

E = TypeVar("E", bound=Event)

STRIDE = 16  # an event's wire views take its sequence plus 0 to 15
END = 2**63 - 1
TOMBSTONE = "session.erased"
COLUMNS = "sequence, stream, number, kind, time, epoch, frame, checksum, body"

_PAGE_ROWS = 200
_PAGE_BYTES = 1 << 20
_WAL_PAGES = 500
_UNREADABLE = (apsw.CorruptError, apsw.SQLError, UnicodeDecodeError)
_LASTING = "kind NOT IN ({})".format(
    ", ".join(f"'{name}'" for name, kind in events.KINDS.items() if kind.transient)
)


class Draft(Struct):
    """An event on its way to the log."""

    stream: str
    event: Event
    time: int
    epoch: int | None = None
    frame: int | None = None


def checksum(*columns: Any, body: bytes) -> int:
    """CRC-32 of a row: its columns up to `frame`, then its body."""
    return zlib.crc32(body, zlib.crc32(msgspec.json.encode(columns)))


def record_from(row: Sequence[Any]) -> Record:
    """Check and decode a row of `COLUMNS`."""
    sequence, stream, number, _, at, _, frame, stored, body = row
    try:
        if stored == checksum(*row[:7], body=body):
            return Record(sequence, stream, at, events.decode(body), frame)
        problem = "does not match its checksum"
    except (msgspec.DecodeError, TypeError) as error:
        problem = f"cannot be read ({error})"
    raise DamagedLogError(
        f"event {number} of {stream} (sequence {sequence}) {problem}: run `clined verify`"
    )


def fold(state: Session | Transcript, record: Record) -> None:
    try:
        state.apply(record.event, record.time)
    except KeyError:
        raise DamagedLogError(
            f"{record.stream} has lost an event before sequence {record.sequence}: "
            "run `clined verify`"
        ) from None


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.locks = LogLocks(path)
        try:
            if not self.locks.share():
                raise BusyError(f"{path} is being restored: try again when that is done")
            self.db = connect(path)
            # Closing would otherwise checkpoint a file that is refused.
            self.db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
            migrate(self.db)
            self.db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        except apsw.Error as error:
            self.locks.close()
            damaged = isinstance(error, apsw.CorruptError | apsw.NotADBError)
            cure = "; `clined restore` puts a backup in its place" if damaged else ""
            raise StoreError(f"cannot open {path}: {error}{cure}") from error
        except BaseException:
            self.locks.close()
            raise
        self.db.pragma("secure_delete", "ON")
        self.db.pragma("wal_autocheckpoint", _WAL_PAGES)
        self.db.pragma("journal_size_limit", 8 << 20)
        self._flushing: bool | None = None

    def close(self) -> None:
        self.db.close()
        self.locks.close()

    def append(
        self, drafts: Sequence[Draft], *, flush: bool = False, after: int = 0
    ) -> list[Record]:
        """Commit `drafts`, above the sequence `after`. A barrier among them puts all on disk."""
        flush = flush or any(draft.event.barrier for draft in drafts)
        if flush != self._flushing:
            self.db.pragma("synchronous", "FULL" if flush else "NORMAL")
            self._flushing = flush
        with transaction(self.db):
            return [self._insert(draft, after) for draft in drafts]

    def _insert(self, draft: Draft, after: int) -> Record:
        stream, event = draft.stream, draft.event
        [(last, count)] = self.db.execute(
            "SELECT (SELECT max(sequence) FROM events),"
            " (SELECT number FROM events WHERE stream = ? ORDER BY sequence DESC LIMIT 1)",
            (stream,),
        )
        sequence = max(max(last or 0, after) + STRIDE, time.time_ns() // 1000)
        row = (sequence, stream, (count or 0) + 1, event.kind, draft.time, draft.epoch, draft.frame)
        body = events.encode(event)
        self.db.execute(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (*row, checksum(*row, body=body), body),
        )
        if isinstance(event, SessionErased):
            self.db.execute(
                "DELETE FROM events WHERE stream = ? AND kind <> ?", (stream, event.kind)
            )
        return Record(sequence, stream, draft.time, event, draft.frame)

    def head(self) -> int:
        return self._scalar("SELECT max(sequence) FROM events") or 0

    def count(self) -> int:
        return int(self._scalar("SELECT count(*) FROM events"))

    def get(self, sequence: int) -> Record | None:
        rows = self._query(f"SELECT {COLUMNS} FROM events WHERE sequence = ?", (sequence,))
        return record_from(rows[0]) if rows else None

    def last(self, stream: str, kind: str | None = None) -> int:
        """The sequence of the stream's last event, or of its last of `kind`; 0 if there is none."""
        sql = (
            "SELECT sequence FROM events WHERE stream = ? AND kind = coalesce(?, kind)"
            " ORDER BY sequence DESC LIMIT 1"
        )
        return self._scalar(sql, stream, kind) or 0

    def last_of(self, stream: str, kind: type[E], count: int, max_bytes: int) -> list[E]:
        """The stream's last events of `kind` that are no larger than `max_bytes`, in order."""
        sql = (
            f"SELECT {COLUMNS} FROM events WHERE stream = ? AND kind = ? AND length(body) <= ?"
            " ORDER BY sequence DESC LIMIT ?"
        )
        rows = self._all(sql, (stream, kind.__struct_config__.tag, max_bytes, count))
        return [cast(E, record_from(row).event) for row in reversed(rows)]

    def before_last(self, stream: str, kinds: Sequence[str], count: int) -> int:
        """The sequence of the event of `kinds` that `count` more follow; 0 if there is none."""
        marks = ",".join("?" * len(kinds))
        sql = (
            f"SELECT sequence FROM events WHERE stream = ? AND kind IN ({marks})"
            " ORDER BY sequence DESC LIMIT 1 OFFSET ?"
        )
        return self._scalar(sql, stream, *kinds, count) or 0

    def sequences(self, stream: str | None, after: int, until: int, limit: int) -> list[int]:
        """Where a stream's events are, or everyone's, without reading them."""
        where, values = _range(stream, after, until)
        sql = f"SELECT sequence FROM events WHERE {where} ORDER BY sequence LIMIT {limit}"
        return [sequence for (sequence,) in self._all(sql, values)]

    def streams_between(self, after: int, until: int) -> set[str]:
        """The streams that have events in a stretch of the log."""
        sql = "SELECT stream FROM events WHERE sequence > ? AND sequence <= ?"
        return {str(stream) for (stream,) in self.db.execute(sql, (after, until))}

    def streams(self, prefix: str) -> Iterator[str]:
        """The streams whose names start with `prefix`, at one index step each."""
        sql = "SELECT min(stream) FROM events WHERE stream > ?"
        stream = prefix
        while (stream := self._scalar(sql, stream)) and stream.startswith(prefix):
            yield stream

    def rows(
        self,
        stream: str | None,
        after: int = 0,
        until: int = END,
        *,
        transient: bool = False,
        backwards: bool = False,
    ) -> Iterator[Sequence[Any]]:
        """Unchecked rows of `COLUMNS`, a page at a time: no transaction stays open between."""
        while True:
            where, values = _range(stream, after, until)
            where += "" if transient else f" AND {_LASTING}"
            order = "sequence DESC" if backwards else "sequence"
            page = self._query(
                f"SELECT {COLUMNS} FROM events WHERE {where} ORDER BY {order}", values
            )
            if not page:
                return
            yield from page
            after, until = (after, page[-1][0] - 1) if backwards else (page[-1][0], until)

    def read(
        self, stream: str | None, after: int = 0, until: int = END, *, transient: bool = False
    ) -> Iterator[Record]:
        return map(record_from, self.rows(stream, after, until, transient=transient))

    def last_frame(self, stream: str, epoch: int) -> int:
        """The highest frame of that spoke that is committed."""
        sql = (
            "SELECT iif(epoch = ?, frame, 0) FROM events"
            " WHERE stream = ? AND frame IS NOT NULL ORDER BY sequence DESC LIMIT 1"
        )
        return self._scalar(sql, epoch, stream) or 0

    def session(self, session_id: str, until: int = END) -> Session:
        session = Session(id=session_id)
        for record in self.read(session_id, until=until):
            fold(session, record)
        return session

    def transcript(self, session_id: str, until: int = END) -> Transcript:
        transcript = Transcript(session_id)
        for record in self.read(session_id, until=until):
            fold(transcript, record)
        return transcript

    def _scalar(self, sql: str, *values: Any) -> Any:
        rows = self._all(sql, values)
        return rows[0][0] if rows else None

    def _all(self, sql: str, values: tuple[Any, ...]) -> list[Any]:
        try:
            return self.db.execute(sql, values).fetchall()
        except _UNREADABLE as error:
            raise self._damaged(error) from error

    def _query(self, sql: str, values: tuple[Any, ...]) -> list[Sequence[Any]]:
        page: list[Sequence[Any]] = []
        size = 0
        cursor = self.db.cursor()
        try:
            for row in cursor.execute(sql, values):
                page.append(row)
                size += len(row[-1]) if isinstance(row[-1], bytes) else 0
                if len(page) == _PAGE_ROWS or size > _PAGE_BYTES:
                    break
        except _UNREADABLE as error:
            raise self._damaged(error) from error
        finally:
            cursor.close(True)
        return page

    def _damaged(self, error: Exception) -> DamagedLogError:
        """SQLite's own error would make a projection take the damage for its own."""
        return DamagedLogError(f"{self.path} is damaged ({error}): run `clined verify`")


def _range(stream: str | None, after: int, until: int) -> tuple[str, tuple[Any, ...]]:
    where = "sequence > ? AND sequence <= ?"
    return (
        (where, (after, until))
        if stream is None
        else (f"{where} AND stream = ?", (after, until, stream))
    )
