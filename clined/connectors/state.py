"""What a connector must not forget: what came in, what is to go out, and its place in the log.

A message is on disk before its service is told that it arrived, and a post is queued in the same
transaction that moves the cursor past its event. So the process may be killed at any moment.
"""

import contextlib
import fcntl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.json import decode, encode

from clined.connectors.adapter import Incoming, Post, chat_of
from clined.core.errors import UsageError
from clined.core.events.run import ApprovalRequested
from clined.core.ids import now_ms
from clined.store import database
from clined.store.files import open_private

_REMEMBERED_MS = 7 * 24 * 3600 * 1000  # no service delivers anything again after this long
_RECENT_THREADS = 30

_SCHEMA = """
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS inbox (key TEXT UNIQUE, thread TEXT, time INT, body BLOB, answers INT);
CREATE INDEX IF NOT EXISTS inbox_time ON inbox (time);
CREATE INDEX IF NOT EXISTS inbox_thread ON inbox (thread);
CREATE INDEX IF NOT EXISTS inbox_waiting ON inbox (time) WHERE body NOT NULL;
CREATE TABLE IF NOT EXISTS sessions (id TEXT PRIMARY KEY, thread TEXT, schedule TEXT, until INT);
CREATE INDEX IF NOT EXISTS sessions_thread ON sessions (thread);
CREATE TABLE IF NOT EXISTS requests (
    sequence INT PRIMARY KEY, approval TEXT, session TEXT, thread TEXT, body BLOB, asking INT);
CREATE TABLE IF NOT EXISTS outbox (chat TEXT, thread TEXT, body BLOB, request INT, closes INT);
CREATE INDEX IF NOT EXISTS outbox_chat ON outbox (chat);
CREATE TABLE IF NOT EXISTS shown (request INT PRIMARY KEY, message TEXT, body BLOB);
"""


class Binding(NamedTuple):
    session: str
    thread: str
    schedule: str | None  # the name of the schedule that started it
    until: int | None  # the sequence at which its thread left it


class Request(NamedTuple):
    session: str
    event: ApprovalRequested


class Outgoing(NamedTuple):
    id: int
    thread: str
    post: Post
    request: int | None  # the sequence of the request whose buttons it carries
    closes: int | None  # or of the one whose buttons its text replaces


class State:
    def __init__(self, path: Path) -> None:
        try:
            fcntl.flock(open_private(path.with_suffix(".lock")), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError("this bot is connected already: stop its other connector") from None
        self.changed = threading.Condition()
        self._db = database.connect(path)
        self._sql(_SCHEMA)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self.changed, self._db:
            yield
            self.changed.notify_all()

    def _sql(self, statement: str, *values: Any) -> list[Any]:
        with self.changed:
            return self._db.execute(statement, values).fetchall()

    def mark(self, name: str) -> str | None:
        found = self._sql("SELECT value FROM marks WHERE name = ?", name)
        return found[0][0] if found else None

    def set_mark(self, name: str, value: str) -> None:
        self._sql("REPLACE INTO marks VALUES (?, ?)", name, value)

    def knows(self, thread: str) -> bool:
        sql = "SELECT 1 FROM {} WHERE thread = ? LIMIT 1"
        return any(self._sql(sql.format(table), thread) for table in ("inbox", "sessions"))

    def recent_threads(self) -> list[str]:
        sql = "SELECT thread FROM inbox GROUP BY thread ORDER BY max(time) DESC LIMIT ?"
        return [thread for (thread,) in self._sql(sql, _RECENT_THREADS)]

    def receive(self, incoming: Incoming, *, may_answer: bool) -> None:
        """Which question it answers is settled now, so that handling it twice does the same."""
        with self.transaction():
            if self._sql("SELECT 1 FROM inbox WHERE key = ?", incoming.key):
                return
            question = None
            if may_answer:
                sql = "SELECT min(sequence) FROM requests WHERE thread = ? AND asking"
                [(question,)] = self._sql(sql, incoming.thread)
                self._sql("UPDATE requests SET asking = 0 WHERE sequence = ?", question)
            row = incoming.key, incoming.thread, now_ms(), encode(incoming), question
            self._sql("INSERT INTO inbox VALUES (?, ?, ?, ?, ?)", *row)
            self._sql("DELETE FROM inbox WHERE time < ? AND body ISNULL", now_ms() - _REMEMBERED_MS)

    def waiting(self) -> list[tuple[Incoming, int | None]]:
        """What has not been handled yet, each with the request that it answers."""
        rows = self._sql("SELECT rowid, body, answers FROM inbox WHERE body NOT NULL")
        return [(decode(body, type=Incoming), answers) for _, body, answers in sorted(rows)]

    def handled(self, incoming: Incoming) -> None:
        self._sql("UPDATE inbox SET body = NULL WHERE key = ?", incoming.key)

    def bind(self, session: str, thread: str, schedule: str | None = None) -> None:
        self._sql("REPLACE INTO sessions VALUES (?, ?, ?, NULL)", session, thread, schedule)

    def leave(self, session: str, sequence: int) -> None:
        self._sql("UPDATE sessions SET until = ? WHERE id = ?", sequence, session)

    def forget(self, session: str) -> None:
        self._sql("DELETE FROM sessions WHERE id = ?", session)
        sql = "DELETE FROM shown WHERE request IN (SELECT sequence FROM requests WHERE session = ?)"
        self._sql(sql, session)
        self._sql("DELETE FROM requests WHERE session = ?", session)

    def binding(self, session: str) -> Binding | None:
        found = self._sql("SELECT * FROM sessions WHERE id = ?", session)
        return Binding(*found[0]) if found else None

    def bindings(self, thread: str) -> list[Binding]:
        rows = self._sql("SELECT * FROM sessions WHERE thread = ? AND until ISNULL", thread)
        return [Binding(*row) for row in rows]

    def open_request(self, sequence: int, binding: Binding, event: ApprovalRequested) -> None:
        row = sequence, event.approval_id, binding.session, binding.thread, encode(event)
        self._sql("INSERT INTO requests VALUES (?, ?, ?, ?, ?, 0)", *row)

    def request(self, sequence: int) -> Request | None:
        found = self._sql("SELECT session, body FROM requests WHERE sequence = ?", sequence)
        return Request(found[0][0], decode(found[0][1], type=ApprovalRequested)) if found else None

    def expect_answer(self, sequence: int) -> None:
        """If the request is a question, its thread's next message answers it."""
        if (request := self.request(sequence)) and request.event.question is not None:
            self._sql("UPDATE requests SET asking = 1 WHERE sequence = ?", sequence)

    def close_request(self, approval: str, outcome: str) -> None:
        sql = "DELETE FROM requests WHERE approval = ? RETURNING sequence, thread"
        for sequence, thread in self._sql(sql, approval):
            self.queue(thread, Post(outcome), closes=sequence)

    def queue(
        self, thread: str, post: Post, request: int | None = None, closes: int | None = None
    ) -> None:
        row = chat_of(thread), thread, encode(post), request, closes
        self._sql("INSERT INTO outbox VALUES (?, ?, ?, ?, ?)", *row)

    def next_posts(self) -> list[Outgoing]:
        """The oldest of each chat."""
        rows = self._sql(
            "SELECT rowid, thread, body, request, closes FROM outbox"
            " WHERE rowid IN (SELECT min(rowid) FROM outbox GROUP BY chat)"
        )
        return [
            Outgoing(id, thread, decode(body, type=Post), *rest) for id, thread, body, *rest in rows
        ]

    def shown(self, request: int) -> tuple[str, Post] | None:
        """The message that has a request's buttons."""
        found = self._sql("SELECT message, body FROM shown WHERE request = ?", request)
        return (found[0][0], decode(found[0][1], type=Post)) if found else None

    def sent(self, outgoing: Outgoing, message: str | None) -> None:
        with self.transaction():
            self._sql("DELETE FROM outbox WHERE rowid = ?", outgoing.id)
            self._sql("DELETE FROM shown WHERE request = ?", outgoing.closes)
            if outgoing.request and message:
                row = outgoing.request, message, encode(outgoing.post)
                self._sql("REPLACE INTO shown VALUES (?, ?, ?)", *row)
