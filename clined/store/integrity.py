"""Finds damage in a log: in the file, in an event, or in the numbering of a stream.

It takes one pass over the file and one over the events, in constant memory, and writes nothing.
"""

from collections.abc import Iterator

import apsw
from msgspec import Struct

from clined.core.errors import DamagedLogError
from clined.core.ids import is_session
from clined.store.database import scalar
from clined.store.log import COLUMNS, TOMBSTONE, record_from
from clined.store.migrations import STEPS
from clined.store.progress import Progress

_SCHEMA = "SELECT name FROM sqlite_schema"
_STEPS_PER_REPORT = 1 << 20


class Problem(Struct, frozen=True, rename="camel", omit_defaults=True):
    kind: str  # "file", "event", "gap" or "projection"
    message: str
    session_id: str | None = None
    sequence: int | None = None


def file_problems(db: apsw.Connection) -> list[str]:
    """What SQLite finds wrong with its own pages and indexes."""
    try:
        found = [" ".join(text.split()) for (text,) in db.execute("PRAGMA integrity_check(5)")]
    except (apsw.CorruptError, apsw.NotADBError) as error:
        return [str(error)]
    return [] if found == ["ok"] else found


def log_problems(db: apsw.Connection, progress: Progress) -> Iterator[Problem]:
    def report() -> bool:
        progress("checking the file", 0, 0)
        return False  # go on

    db.set_progress_handler(report, _STEPS_PER_REPORT)
    try:
        found = file_problems(db)
    finally:
        db.set_progress_handler(None)
    yield from (Problem("file", f"the file is damaged: {text}") for text in found)
    try:
        if missing := _missing_from_schema(db):
            yield Problem("file", f"the file has lost {', '.join(missing)}")
        yield from _event_problems(db, progress)
    except (apsw.CorruptError, apsw.SQLError, UnicodeDecodeError) as error:
        yield Problem("file", f"some events cannot be reached: {error}")


def _missing_from_schema(db: apsw.Connection) -> list[str]:
    model = apsw.Connection(":memory:")
    model.execute("".join(STEPS[: db.pragma("user_version")]))
    return sorted(name for (name,) in {*model.execute(_SCHEMA)} - {*db.execute(_SCHEMA)})


def _event_problems(db: apsw.Connection, progress: Progress) -> Iterator[Problem]:
    total = scalar(db, "SELECT count(*) FROM events")
    previous = None, 0
    rows = db.execute(f"SELECT {COLUMNS} FROM events ORDER BY stream, sequence")
    for done, row in enumerate(rows):
        sequence, stream, number, kind = row[:4]
        session_id = stream if isinstance(stream, str) and is_session(stream) else None
        expected = previous[1] + 1 if stream == previous[0] else 1
        try:
            record_from(row)
        except DamagedLogError as error:
            yield Problem("event", str(error).rpartition(": run ")[0], session_id, sequence)
            number = expected  # its own may be the part that is damaged
        if number != expected and kind != TOMBSTONE:
            text = f"{stream} has event {number} (sequence {sequence}) where {expected} should be"
            yield Problem("gap", text, session_id, sequence)
        previous = stream, number
        if done % 1000 == 0:
            progress("checking events", done, total)
