"""The log's format. Step N takes a file from version N to N + 1; released steps never change."""

import apsw

from clined.core.errors import StoreError
from clined.store.database import make_erasable, scalar, transaction

APPLICATION_ID = 0x636C6E64  # "clnd"
_PAGE_BYTES = 2048  # a commit writes whole pages, and most events are far smaller than one

STEPS = [
    """
    CREATE TABLE events (
        sequence INTEGER PRIMARY KEY,
        stream   TEXT    NOT NULL,
        number   INTEGER NOT NULL,  -- gapless within the stream, from 1
        kind     TEXT    NOT NULL,
        time     INTEGER NOT NULL,  -- Unix milliseconds
        epoch    INTEGER,           -- with frame: the spoke's frame that carried the event
        frame    INTEGER,
        checksum INTEGER NOT NULL,
        body     BLOB    NOT NULL   -- JSON
    ) STRICT;
    CREATE INDEX events_by_stream ON events (stream);

    CREATE TRIGGER events_are_never_changed BEFORE UPDATE ON events
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

    CREATE TRIGGER events_are_added_last BEFORE INSERT ON events
    WHEN NEW.sequence <= (SELECT max(sequence) FROM events)
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;

    CREATE TRIGGER events_go_only_under_a_tombstone BEFORE DELETE ON events
    WHEN OLD.kind = 'session.erased' OR 'session.erased' <> (
        SELECT kind FROM events WHERE stream = OLD.stream ORDER BY sequence DESC LIMIT 1)
    BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END;
    """,
]
FORMAT_VERSION = len(STEPS)


def check_format(db: apsw.Connection) -> int:
    """The file's format version, if this clined can open it. Writes nothing."""
    with db:  # one snapshot, as a rival may be creating the file
        version, application = db.pragma("user_version"), db.pragma("application_id")
        tables = scalar(db, "SELECT count(*) FROM sqlite_schema")
    if tables and application != APPLICATION_ID:
        raise StoreError(f"{db.filename} is not a clined log")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{db.filename} has log format {version}, and this clined reads up to "
            f"{FORMAT_VERSION}: upgrade clined"
        )
    return int(version)


def migrate(db: apsw.Connection) -> None:
    """Bring the file to the current format, in one transaction."""
    version = check_format(db)
    if version == 0 or db.pragma("journal_mode") != "wal":
        db.pragma("page_size", _PAGE_BYTES)  # this counts only for a new file
        make_erasable(db)
    if version < FORMAT_VERSION:
        with transaction(db):
            for step in STEPS[check_format(db) :]:
                db.execute(step)
            db.pragma("application_id", APPLICATION_ID)
            db.pragma("user_version", FORMAT_VERSION)
