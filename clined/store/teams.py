"""teams.db: each team's fold, with a table for each kind of item and a JSON row for each item."""

from pathlib import Path

import msgspec

from clined.core.errors import DamagedLogError
from clined.core.events import KINDS, Record
from clined.core.events.session import SessionErased
from clined.core.teams.state import Team
from clined.store.database import scalar
from clined.store.log import TOMBSTONE, Log
from clined.store.projection import Projection

_PARTS = Team.__struct_fields__[1:]


class Teams(Projection):
    version = 1
    kinds = frozenset({TOMBSTONE, *(kind for kind in KINDS if kind.startswith("team."))})
    schema = "CREATE TABLE teams (id TEXT PRIMARY KEY, damaged INTEGER NOT NULL);" + "".join(
        f"""
        CREATE TABLE team_{part} (
            team_id TEXT NOT NULL,
            position INTEGER NOT NULL,
            id TEXT NOT NULL,
            data TEXT NOT NULL,
            PRIMARY KEY (team_id, position)
        );"""
        for part in _PARTS
    )

    def __init__(self, path: Path, log: Log) -> None:
        super().__init__(path, log)
        self.start_batch()

    def get(self, team_id: str) -> Team | None:
        return self.query(lambda: None if self._damaged(team_id) is None else self._read(team_id))

    def start_batch(self) -> None:
        self._teams: dict[str, Team] = {}

    def apply(self, record: Record) -> None:
        stream = record.stream
        if isinstance(record.event, SessionErased):
            self._teams.pop(stream, None)
            self.db.execute("DELETE FROM teams WHERE id = ?", (stream,))
            for part in _PARTS:
                self.db.execute(f"DELETE FROM team_{part} WHERE team_id = ?", (stream,))
        elif not self._damaged(stream):
            if stream not in self._teams:
                self.db.execute("INSERT OR IGNORE INTO teams VALUES (?, 0)", (stream,))
                self._teams[stream] = self._read(stream)
            try:
                self._teams[stream].apply(record.event, record.time)
            except KeyError:  # it names an item whose own event could not be read
                self.db.execute("UPDATE teams SET damaged = 1 WHERE id = ?", (stream,))

    def skip(self, stream: str, error: DamagedLogError) -> None:
        """The fold stops at the last event that can be trusted."""
        self.db.execute("UPDATE teams SET damaged = 1 WHERE id = ?", (stream,))

    def finish_batch(self) -> None:
        for team in self._teams.values():
            for part in _PARTS:
                self.db.executemany(
                    f"INSERT INTO team_{part} VALUES (?, ?, ?, ?)"
                    " ON CONFLICT DO UPDATE SET data = ?4 WHERE data <> ?4",
                    (
                        (team.id, position, item.id, msgspec.json.encode(item).decode())
                        for position, item in enumerate(getattr(team, part).values())
                    ),
                )
        self.start_batch()

    def _damaged(self, team_id: str) -> int | None:
        """None for a session that has no team."""
        found: int | None = scalar(self.db, "SELECT damaged FROM teams WHERE id = ?", team_id)
        return found

    def _read(self, team_id: str) -> Team:
        sql = "SELECT id, data FROM team_{} WHERE team_id = ? ORDER BY position"
        parts = {
            part: {
                name: msgspec.Raw(data)
                for name, data in self.db.execute(sql.format(part), [team_id])
            }
            for part in _PARTS
        }
        return msgspec.json.decode(msgspec.json.encode({"id": team_id, **parts}), type=Team)
