"""Decides what is new, and commits it.

A session commits with its descendants and its team, so a kill leaves each family whole or absent.
Ids are kept, and the log's own streams and tombstones say what has been imported before.
"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import apsw
from msgspec import Struct

from clined.cli.importing import history, teams
from clined.cli.importing.history import History, Timed
from clined.cli.importing.schedules import schedule_from
from clined.cli.importing.settings import masker_for, spec_with
from clined.cli.importing.shapes import Conversation, Row, Spec, shaped
from clined.cli.importing.source import Source, decoded
from clined.core.errors import BusyError, ClinedError, StoreError
from clined.core.events.schedule import ScheduleDeleted, ScheduleSaved
from clined.core.events.session import SessionCreated
from clined.core.ids import IMPORTER, checked_session_id
from clined.core.messages import Json
from clined.core.teams.lineage import AGENT_ID
from clined.host.paths import Paths
from clined.host.settings import read_table
from clined.store.log import Draft, Log
from clined.store.progress import Progress
from clined.store.schedules import DEFINITIONS

Kind = Literal["session", "team", "schedule", "file"]

_LOCK = "import:cline"
_ORIGIN = "importedFrom"
_DELETED = "it was deleted here"


class Skip(Struct):
    kind: Kind
    id: str
    reason: str
    unreadable: bool = False


class Report(Struct, rename="camel"):
    source: str
    dry_run: bool
    sessions: list[str] = []
    children: list[str] = []
    teams: list[str] = []
    schedules: list[str] = []
    already_imported: int = 0
    skipped: list[Skip] = []


class Importer:
    def __init__(self, source: Source, paths: Paths, log: Log, *, dry_run: bool) -> None:
        self._source, self._paths, self._log = source, paths, log
        self._mask = masker_for(source.data, paths.data).mask
        self._report = Report(str(source.data), dry_run)
        self._children: dict[str | None, list[Row]] = defaultdict(list)
        read_table(paths, "run", Json)  # a fault there is no one session's

    def run(self, progress: Progress) -> Report:
        if not self._log.locks.claim(_LOCK):
            raise BusyError("another import is at work: let it end")
        rows = self._rows()
        for row in sorted(rows.values(), key=lambda row: row.started_at.timestamp()):
            parent = row.parent_session_id
            self._children[parent if parent in rows else None].append(row)
        for done, root in enumerate(self._children[None]):
            progress("importing sessions", done, len(self._children[None]))
            if self._is_new(root):
                self._import_family(root)
        self._import_schedules()
        return self._report

    @contextlib.contextmanager
    def _reading(self, kind: Kind, name: object) -> Iterator[None]:
        """What cannot be read is reported, and the rest goes on."""
        try:
            yield
        except (StoreError, BusyError):
            raise
        except (ClinedError, ValueError, OSError, apsw.Error) as error:
            self._report.skipped.append(Skip(kind, str(name), self._mask(str(error)), True))

    def _skip(self, kind: Kind, name: str, reason: str) -> None:
        self._report.skipped.append(Skip(kind, name, reason))

    def _table(self, name: str, table: str) -> Iterator[Json]:
        with self._reading("file", self._source.files[name]):
            yield from self._source.rows(name, table)

    def _unpacked(self, row: Json) -> Any:
        """A row with its `*_json` columns decoded, under names without that ending."""
        columns = {name[:-5]: text for name, text in row.items() if name.endswith("_json") and text}
        return self._mask(row | {name: decoded(text) for name, text in columns.items()})

    def _rows(self) -> dict[str, Row]:
        rows, listed = {}, set()
        for record in self._table("sessions", "sessions"):
            listed.add(name := record.get("session_id", ""))
            with self._reading("session", name):
                rows[checked_session_id(name)] = shaped(self._unpacked(record), Row)
        for path in self._source.manifests():
            if path.stem not in listed:
                with self._reading("session", path.stem):
                    row = shaped(self._mask(decoded(path.read_bytes())), Row)
                    rows[checked_session_id(row.session_id)] = row
        return rows

    def _is_new(self, row: Row) -> bool:
        name = row.session_id
        first = next(self._log.read(name), None)
        if first is None:
            if not _is_at_work(row):
                return True
            self._skip("session", name, "it is running in Cline: import again when it has ended")
        elif not isinstance(first.event, SessionCreated):
            self._skip("session", name, _DELETED)
        elif (origin := first.event.metadata.get(_ORIGIN)) is None:
            self._skip("session", name, "a session of clined's has the same id")
        elif origin["until"] < row.ended:
            self._skip("session", name, "it went on in Cline after it was imported")
        else:
            self._report.already_imported += 1
        return False

    def _import_family(self, root: Row) -> None:
        family: list[History] = []
        with self._reading("session", root.session_id):
            family = self._family(root, None)
        if not family:
            for child in self._children.get(root.session_id, ()):
                self._skip("session", child.session_id, "its parent was skipped")
        names = [member.session.id for member in family]
        with contextlib.ExitStack() as locks:
            for name in names:
                locks.callback(self._log.locks.release, name)
                if not self._log.locks.claim(name) or self._log.last(name):
                    self._skip("session", root.session_id, f"{name} is in use here")
                    return
            self._commit([Draft(m.session.id, e, at) for m in family for at, e in m.events])
        self._report.sessions += names[:1]
        self._report.children += names[1:]
        self._report.teams += [member.session.id for member in family if member.session.has_team]

    def _family(self, row: Row, parent: Row | None) -> list[History]:
        """The session, and then its descendants."""
        path = self._source.transcript(row.session_id, row.messages_path or "")
        conversation = shaped(self._mask(decoded(path.read_bytes())), Conversation)
        messages, error = history.messages_in(conversation.messages, row)
        row.metadata.mode = history.last_mode(messages) or row.metadata.mode
        if parent:
            row.metadata.mode = parent.metadata.mode
            row.metadata.auto_approve_tools = parent.metadata.auto_approve_tools
        created = self._creation(row, parent)
        branches = []
        for child in filter(self._is_new, self._children.get(row.session_id, ())):
            with self._reading("session", child.session_id):
                branches.append(self._family(child, row))
        own = History(row, created, [e for branch in branches for e in branch[0].for_parent()])
        for message in messages:
            own.take(message)
        own.finish(error, [] if parent else self._team(row, [branch[0].row for branch in branches]))
        return [own, *(member for branch in branches for member in branch)]

    def _creation(self, row: Row, parent: Row | None) -> SessionCreated:
        known = row.metadata
        options = {
            "provider": row.provider,
            "model": row.model,
            "cwd": row.cwd,
            "workspace": row.workspace_root or row.cwd,
            "mode": known.mode if known.mode in ("act", "plan", "yolo") else None,
            # Cline's settings may only narrow what clined.toml allows.
            "auto_approve": False if known.auto_approve_tools is False else None,
            "enable_tools": None if row.enable_tools else False,
            "spawn_agent": None if row.enable_spawn else False,
            "teams": None if row.enable_teams else False,
        }
        metadata = {"source": row.source, "title": known.title, AGENT_ID: row.agent_id}
        return SessionCreated(
            spec_with(self._paths, options),
            IMPORTER,
            row.interactive and row.status == "idle",
            {name: value for name, value in metadata.items() if value}
            | {_ORIGIN: {"application": "cline", "until": row.ended}},
            parent.session_id if parent else None,
            known.schedule_id,
        )

    def _team(self, lead: Row, children: list[Row]) -> list[Timed]:
        def rows(table: str, name: str) -> list[Json]:
            return list(
                map(self._unpacked, self._source.rows("teams", table, "team_name = ?", name))
            )

        for name in filter(None, (lead.session_id, lead.team_name) if lead.team_name else ()):
            with self._reading("team", lead.session_id):
                if any(row.get("state") for row in rows("team_runtime_snapshot", name)):
                    self._skip("team", lead.session_id, "it is in the format of an older Cline")
                elif roster := rows("team_members", name):
                    parts = {
                        part: [row.get("data") for row in rows(table, name)]
                        for part, table in teams.TABLES.items()
                    }
                    team = shaped(parts | {"members": roster[0].get("members")}, teams.Team)
                    return list(team.events(lead, children))
        return []

    def _import_schedules(self) -> None:
        deleted: dict[str, bool] = {}
        for record in self._log.read(DEFINITIONS):
            match record.event:
                case ScheduleSaved(schedule):
                    deleted[schedule.schedule_id] = False
                case ScheduleDeleted(name):
                    deleted[name] = True
        drafts = []
        for row in self._table("cron", "cron_specs"):
            name = str(row.get("external_id"))
            if row.get("removed"):
                continue
            if row.get("source") != "hub-schedule":
                reason = f"it is a spec file, and clined reads those in {self._paths.cron}"
                self._skip("schedule", name, reason)
            elif deleted.get(name):
                self._skip("schedule", name, _DELETED)
            elif name in deleted:
                self._report.already_imported += 1
            else:
                with self._reading("schedule", name):
                    schedule = schedule_from(self._paths, shaped(self._unpacked(row), Spec))
                    drafts.append(Draft(DEFINITIONS, ScheduleSaved(schedule, True), schedule.since))
                    self._report.schedules.append(name)
        self._commit(drafts)

    def _commit(self, drafts: list[Draft]) -> None:
        if drafts and not self._report.dry_run:
            self._log.append(drafts)


def _is_at_work(row: Row) -> bool:
    """A Cline that was killed leaves its session marked as running."""
    with contextlib.suppress(OSError):
        unfinished = row.status in ("running", "pending")
        return unfinished and b"cline" in Path(f"/proc/{row.pid}/cmdline").read_bytes()
    return False
