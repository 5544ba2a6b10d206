"""What was spent, by quarter of an hour: fine enough to tell the day in any time zone.

Each model call counts once, on the session that made it, and stays counted once that is erased.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from clined.core.events import Record
from clined.core.events.run import ModelReplied, UsageCharged
from clined.core.events.session import Charge, SessionCreated, SessionErased
from clined.core.messages import Usage
from clined.store.database import scalar
from clined.store.projection import Projection

Group = Literal["day", "model", "workspace", "schedule"]

_QUARTER_MS = 15 * 60 * 1000
_PER_DOLLAR = 10**10  # whole numbers add up the same in any order
_ERASED = ""  # stands for the session, so that its id is free for a new one
_SUMS = "sum(input), sum(output), sum(cache_read), sum(cache_write), sum(cost), max(unpriced)"
_GROUPS: dict[Group, str] = {
    "day": "day_of(time)",
    "model": "provider || '/' || model",
    "workspace": "workspace",
    "schedule": "nullif(schedule, '')",
}


class Ledger(Projection):
    version = 1
    eager = False
    kinds = frozenset({"session.created", "session.erased", "model.replied", "usage.charged"})
    schema = """
        CREATE TABLE sessions (id TEXT PRIMARY KEY, workspace TEXT, schedule TEXT) WITHOUT ROWID;
        CREATE TABLE charges (
            session TEXT, schedule TEXT, time INTEGER, provider TEXT, model TEXT, workspace TEXT,
            input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER, cost INTEGER,
            unpriced INTEGER,
            PRIMARY KEY (session, schedule, time, provider, model, workspace)
        ) WITHOUT ROWID;
    """

    def totals(
        self, by: Sequence[Group], since: int, until: int, day_of: Callable[[int], str]
    ) -> list[tuple[Sequence[str | None], Usage]]:
        """One total for each combination of the values of `by`."""
        keys = ", ".join(_GROUPS[group] for group in by)
        sql = f"""
            SELECT {keys}, {_SUMS} FROM charges WHERE time >= ? AND time < ?
            GROUP BY {keys} ORDER BY {keys}
        """

        def read() -> list[tuple[Sequence[str | None], Usage]]:
            self.db.create_scalar_function("day_of", day_of, 1)  # type: ignore[arg-type]
            rows = self.db.execute(sql, (since - since % _QUARTER_MS, until))
            return [(row[: len(by)], _usage(*row[len(by) :])) for row in rows]

        return self.query(read)

    def tombstone(self, session_id: str) -> SessionErased:
        """The event that erases a session and keeps what it cost."""
        sql = f"""
            SELECT time, provider, model, workspace, {_SUMS} FROM charges WHERE session = ?
            GROUP BY 1, 2, 3, 4
        """
        rows: list[Any] = self.query(lambda: self.db.execute(sql, (session_id,)).fetchall())
        charges = tuple(Charge(row[0], row[1], row[2], row[3], _usage(*row[4:])) for row in rows)
        total = sum((charge.usage for charge in charges), Usage())
        return SessionErased(total, self._find("schedule", session_id) or None, charges)

    def apply(self, record: Record) -> None:
        stream = record.stream
        match event := record.event:
            case SessionCreated():
                schedule = event.schedule_id or self._find("schedule", event.parent_id)
                row = (stream, event.spec.workspace, schedule)
                self.db.execute("REPLACE INTO sessions VALUES (?, ?, ?)", row)
            case ModelReplied() | UsageCharged(child_id=None) if event.usage != Usage():
                time, workspace = record.time, self._find("workspace", stream)
                charge = Charge(
                    time - time % _QUARTER_MS, event.provider, event.model, workspace, event.usage
                )
                self._add(stream, self._find("schedule", stream), charge)
            case SessionErased():
                self.db.execute("DELETE FROM sessions WHERE id = ?", (stream,))
                self.db.execute("DELETE FROM charges WHERE session = ?", (stream,))
                for charge in event.charges:
                    self._add(_ERASED, event.schedule_id or "", charge)

    def _find(self, column: str, session_id: str | None) -> str:
        return scalar(self.db, f"SELECT {column} FROM sessions WHERE id = ?", session_id) or ""

    def _add(self, session_id: str, schedule: str, charge: Charge) -> None:
        used = charge.usage
        key = (session_id, schedule, charge.time, charge.provider, charge.model, charge.workspace)
        tokens = (used.input, used.output, used.cache_read, used.cache_write)
        self.db.execute(
            "INSERT INTO charges VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET"
            " input = input + ?7, output = output + ?8, cache_read = cache_read + ?9,"
            " cache_write = cache_write + ?10, cost = cost + ?11, unpriced = unpriced OR ?12",
            (*key, *tokens, round(used.cost * _PER_DOLLAR), used.unpriced),
        )


def _usage(
    input: int, output: int, cache_read: int, cache_write: int, cost: int, unpriced: int
) -> Usage:
    return Usage(input, output, cache_read, cache_write, cost / _PER_DOLLAR, bool(unpriced))
