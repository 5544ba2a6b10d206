"""The index of sessions: each one's fold, to list and find them without reading the log."""

from pathlib import Path

import msgspec

from clined.core.errors import DamagedLogError, SessionNotFoundError, UsageError
from clined.core.events import Record
from clined.core.events import run as runs
from clined.core.events.session import MessageAdded, SessionErased, SessionUpdated
from clined.core.ids import is_session
from clined.core.session import Session
from clined.store.database import scalar
from clined.store.log import Log, fold
from clined.store.projection import Projection

_decode = msgspec.json.Decoder(Session).decode
_SNAPSHOT_AFTER = (runs.RunEnded, runs.RunWaited, SessionUpdated, MessageAdded, SessionErased)
_FIRST_LONG_RUN_SNAPSHOT = 128  # then at each doubling, which keeps the bytes written linear


class Index(Projection):
    version = 2
    chores = ("snapshots_due", "scrub_due")
    schema = """
        CREATE TABLE sessions (
            id TEXT PRIMARY KEY,
            reversed_id TEXT NOT NULL,
            parent_id TEXT,
            created INTEGER NOT NULL,
            updated INTEGER NOT NULL,
            active INTEGER NOT NULL,
            damage TEXT,
            state BLOB NOT NULL
        );
        CREATE INDEX sessions_by_age ON sessions (created);
        CREATE INDEX sessions_by_suffix ON sessions (reversed_id);
        CREATE INDEX sessions_by_parent ON sessions (parent_id) WHERE parent_id IS NOT NULL;
        CREATE INDEX active_sessions ON sessions (created) WHERE active;
        CREATE TABLE snapshots_due (id TEXT PRIMARY KEY, sequence INTEGER NOT NULL) WITHOUT ROWID;
        CREATE TABLE scrub_due (sequence INTEGER PRIMARY KEY);
    """

    def __init__(self, path: Path, log: Log) -> None:
        super().__init__(path, log)
        self.start_batch()

    def newest(self, limit: int, *, roots_only: bool = False) -> list[Session]:
        where = "WHERE parent_id IS NULL" if roots_only else ""
        return self._select(f"{where} ORDER BY created DESC LIMIT ?", limit)

    def active(self) -> list[Session]:
        """The sessions that have work, or a spoke."""
        return self._select("WHERE active ORDER BY created")

    def children(self, session_id: str) -> list[Session]:
        return self._select("WHERE parent_id = ? ORDER BY created", session_id)

    def get(self, session_id: str) -> Session | None:
        return next(iter(self._select("WHERE id = ?", session_id)), None)

    def idle_since(self, time: int, after: str, limit: int) -> tuple[list[str], str | None]:
        """Root sessions whose whole family has been idle, and where the next page begins."""
        sql = """
            SELECT id FROM sessions AS root
            WHERE id > ?2 AND +parent_id IS NULL AND updated <= ?1 AND NOT EXISTS (
                WITH RECURSIVE family (id, in_use) AS (
                    SELECT root.id, CAST(root.state AS TEXT) ->> 'run' IS NOT NULL
                    UNION SELECT child.id, child.active OR child.updated > ?1
                    FROM family JOIN sessions AS child ON child.parent_id = family.id
                ) SELECT 1 FROM family WHERE in_use)
            ORDER BY id LIMIT ?3
        """
        found = self.query(lambda: [name for (name,) in self.db.execute(sql, (time, after, limit))])
        return found, found[-1] if len(found) == limit else None

    def resolve(self, text: str) -> str:
        """The one session whose id is `text`, or starts or ends with it."""
        sql = """
            SELECT id FROM sessions WHERE id >= ?1 AND id < ?1 || char(127)
            UNION ALL
            SELECT id FROM sessions WHERE reversed_id >= ?2 AND reversed_id < ?2 || char(127)
            LIMIT 4
        """
        rows = self.query(lambda: self.db.execute(sql, (text, text[::-1])).fetchall())
        found = {str(session_id) for (session_id,) in rows}
        if text in found:
            return text
        if not found or not text:
            raise SessionNotFoundError(f"no session matches {text!r}: `clined history` lists them")
        if len(found) > 1:
            examples = ", ".join(sorted(found)[:3])
            raise UsageError(f"{text!r} matches several sessions ({examples}): give more of the id")
        return found.pop()

    def snapshots_due(self) -> list[tuple[str, int]]:
        sql = "SELECT id, sequence FROM snapshots_due LIMIT 100"
        return self.query(lambda: [(name, at) for name, at in self.db.execute(sql)])

    def snapshots_written(self, done: list[tuple[str, int]]) -> None:
        with self.db:
            self.db.executemany("DELETE FROM snapshots_due WHERE id = ? AND sequence = ?", done)

    def count_snapshots_due(self) -> int:
        return int(scalar(self.db, "SELECT count(*) FROM snapshots_due"))

    def scrub_due(self) -> int | None:
        """The last tombstone whose session may still have bytes on the disk."""
        due: int | None = self.query(lambda: scalar(self.db, "SELECT max(sequence) FROM scrub_due"))
        return due

    def scrubbed(self, sequence: int) -> None:
        self.db.execute("DELETE FROM scrub_due WHERE sequence <= ?", (sequence,))

    def _select(self, clause: str, *values: str | int) -> list[Session]:
        sql = f"SELECT state FROM sessions {clause}"
        return self.query(lambda: [_decode(state) for (state,) in self.db.execute(sql, values)])

    def start_batch(self) -> None:
        self._sessions: dict[str, Session] = {}
        self._damage: dict[str, str | None] = {}
        self._due: dict[str, int] = {}

    def apply(self, record: Record) -> None:
        stream, event = record.stream, record.event
        if not is_session(stream):
            return
        session = self._load(stream)
        if isinstance(event, SessionErased):
            self._damage[stream] = None
            self.db.execute("INSERT INTO scrub_due VALUES (?)", (record.sequence,))
        if self._damage[stream]:
            return  # the fold stops at the last event that can be trusted
        fold(session, record)
        if isinstance(event, _SNAPSHOT_AFTER) or (
            isinstance(event, runs.TurnEnded)
            and event.turn >= _FIRST_LONG_RUN_SNAPSHOT
            and event.turn.bit_count() == 1
        ):
            self._due[stream] = record.sequence

    def skip(self, stream: str, error: DamagedLogError) -> None:
        if is_session(stream):
            session = self._load(stream)
            session.created = session.created or 1
            self._damage[stream] = self._damage[stream] or str(error)
            session.run, session.spoke, session.queue, session.reason = None, None, {}, "error"
            session.metadata = session.metadata | {"damage": self._damage[stream]}

    def _load(self, stream: str) -> Session:
        if stream not in self._sessions:
            state = scalar(self.db, "SELECT state FROM sessions WHERE id = ?", stream)
            self._sessions[stream] = _decode(state) if state else Session(id=stream)
            self._damage[stream] = scalar(
                self.db, "SELECT damage FROM sessions WHERE id = ?", stream
            )
        return self._sessions[stream]

    def finish_batch(self) -> None:
        for name, session in self._sessions.items():
            if not session.exists:
                self.db.execute("DELETE FROM sessions WHERE id = ?", (name,))
                continue
            self.db.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET"
                " created = ?4, updated = ?5, active = ?6, damage = ?7, state = ?8",
                (
                    *(name, name[::-1], session.parent_id, session.created, session.updated),
                    *(
                        session.busy or bool(session.spoke),
                        self._damage[name],
                        msgspec.json.encode(session),
                    ),
                ),
            )
        self.db.executemany("REPLACE INTO snapshots_due VALUES (?, ?)", self._due.items())
        self.start_batch()
