"""One of Cline's teams, as the events of its lead's stream. No run of it is left open."""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from clined.cli.importing.history import Timed
from clined.cli.importing.shapes import Row, ms
from clined.core.events import team as ev
from clined.core.teams.state import LEAD

# The tables whose rows each hold one item, by the field of `Team` that they fill.
TABLES = {
    "tasks": "team_tasks",
    "runs": "team_runs",
    "mail": "team_mailbox",
    "log": "team_mission_log",
    "outcomes": "team_outcomes",
    "fragments": "team_outcome_fragments",
}
_ENDS: dict[str, ev.RunEnd] = {
    "completed": "completed",
    "failed": "failed",
    "cancelled": "cancelled",
}


class Member(Struct, rename="camel"):
    agent_id: str
    role: str = "teammate"
    description: str = ""
    status: str = "stopped"


class Item(Struct, rename="camel"):
    id: str


class Task(Item):
    title: str
    status: ev.TaskStatus
    created_at: datetime
    updated_at: datetime
    created_by: str
    description: str = ""
    assignee: str | None = None
    depends_on: tuple[str, ...] = ()
    summary: str = ""


class Result(Struct, frozen=True):
    text: str = ""
    iterations: int = 0


class Run(Item):
    agent_id: str
    status: str
    message: str
    task_id: str | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None
    result: Result = Result()
    error: str = ""


class Mail(Item):
    from_agent_id: str
    to_agent_id: str
    subject: str
    body: str
    sent_at: datetime
    read_at: datetime | None = None
    task_id: str | None = None


class Entry(Item):
    ts: datetime
    agent_id: str
    kind: ev.EntryKind
    summary: str
    task_id: str | None = None
    evidence: tuple[str, ...] = ()
    next_action: str | None = None


class Outcome(Item):
    title: str
    created_at: datetime
    required_sections: tuple[str, ...] = ()
    finalized_at: datetime | None = None


class Fragment(Item):
    outcome_id: str
    section: str
    source_agent_id: str
    content: str
    status: str
    created_at: datetime
    source_run_id: str | None = None
    reviewed_by: str = LEAD
    reviewed_at: datetime | None = None


class Team(Struct):
    members: list[Member]
    tasks: list[Task]
    runs: list[Run]
    mail: list[Mail]
    log: list[Entry]
    outcomes: list[Outcome]
    fragments: list[Fragment]

    def events(self, lead: Row, children: list[Row]) -> Iterator[Timed]:
        """Each item's events come after those of the items that it names."""
        mates = {member.agent_id: member for member in self.members if member.role != "lead"}
        mates = {run.agent_id: Member(run.agent_id) for run in self.runs} | mates
        parts = (self.tasks, self.mail, self.log, self.outcomes)
        if not mates and not any(parts):
            return
        yield ms(lead.started_at), ev.TeamFormed()
        for name, mate in mates.items():
            yield ms(lead.started_at), ev.TeammateSpawned(name, mate.description)
        yield from self._board()
        yield from self._runs(lead, children)
        yield from self._outcomes()
        for name, mate in mates.items():
            if mate.status == "stopped":
                yield lead.ended, ev.TeammateStopped(name)

    def _name(self, agent_id: str) -> str:
        leads = (member.agent_id for member in self.members if member.role == "lead")
        return LEAD if agent_id in leads else agent_id

    def _board(self) -> Iterator[Timed]:
        name, known = self._name, {task.id for task in self.tasks}
        for task in self.tasks:
            needs = tuple(other for other in task.depends_on if other in known)
            words, owner = (task.title, task.description), task.assignee and name(task.assignee)
            yield ms(task.created_at), ev.TaskCreated(task.id, *words, name(task.created_by), needs)
            yield ms(task.updated_at), ev.TaskMoved(task.id, task.status, owner, task.summary)
        for mail in self.mail:
            ends = name(mail.from_agent_id), name(mail.to_agent_id)
            yield (
                ms(mail.sent_at),
                ev.MailSent(mail.id, *ends, mail.subject, mail.body, mail.task_id),
            )
            if mail.read_at:
                yield ms(mail.read_at), ev.MailRead(mail.id)
        for entry in self.log:
            said = entry.summary, entry.task_id, entry.evidence, entry.next_action
            yield ms(entry.ts), ev.MissionLogged(entry.id, name(entry.agent_id), entry.kind, *said)

    def _runs(self, lead: Row, children: list[Row]) -> Iterator[Timed]:
        for run in self.runs:
            began = max(ms(run.started_at or lead.started_at), ms(lead.started_at))
            yield began, ev.TeamRunQueued(run.id, run.agent_id, run.message, "", run.task_id)
            # Cline gives each run a session of its own, and records no link between the two.
            own = [child for child in children if child.agent_id == run.agent_id]
            if own and run.status != "queued":
                nearest = min((abs(ms(c.started_at) - began), c.session_id) for c in own)
                yield began, ev.TeamRunStarted(run.id, nearest[1])
            status, text = _ENDS.get(run.status, "interrupted"), run.error or run.result.text
            ended = ms(run.ended_at) if run.ended_at else lead.ended
            yield ended, ev.TeamRunEnded(run.id, status, text, run.result.iterations)

    def _outcomes(self) -> Iterator[Timed]:
        for outcome in self.outcomes:
            created = ev.OutcomeCreated(outcome.id, outcome.title, outcome.required_sections)
            yield ms(outcome.created_at), created
            for part in (f for f in self.fragments if f.outcome_id == outcome.id):
                said = (
                    self._name(part.source_agent_id),
                    part.section,
                    part.content,
                    part.source_run_id,
                )
                yield ms(part.created_at), ev.FragmentAttached(part.id, outcome.id, *said)
                if part.reviewed_at:
                    verdict = self._name(part.reviewed_by), part.status == "reviewed"
                    yield ms(part.reviewed_at), ev.FragmentReviewed(part.id, *verdict)
            if outcome.finalized_at:
                yield ms(outcome.finalized_at), ev.OutcomeFinalized(outcome.id)
