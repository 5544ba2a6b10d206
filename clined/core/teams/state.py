"""The fold of a team. Its items are also the rows that tools and clients get."""

import itertools
from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from clined.core.events import Event
from clined.core.events import team as ev

LEAD = "lead"


class Item(Struct, rename="camel"):
    id: str
    created_at: int


class Member(Item):
    role_prompt: str
    status: Literal["idle", "running", "stopped"] = "idle"
    session_id: str | None = None
    place: ev.Place | None = None


class Task(Item):
    title: str
    description: str
    created_by: str
    depends_on: tuple[str, ...]
    assignee: str | None
    status: ev.TaskStatus = "pending"
    summary: str = ""


class TeamRun(Item):
    agent_id: str
    message: str
    lead_run_id: str
    task_id: str | None
    call_id: str | None
    fresh: bool
    mail_id: str | None
    status: Literal["queued", "running"] | ev.RunEnd = "queued"
    session_id: str | None = None
    started_at: int | None = None
    ended_at: int | None = None
    text: str = ""
    iterations: int = 0

    @property
    def active(self) -> bool:
        return self.status in ("queued", "running")


class Mail(Item):
    from_agent_id: str
    to_agent_id: str
    subject: str
    body: str
    task_id: str | None
    read_at: int | None = None


class Entry(Item):
    agent_id: str
    kind: ev.EntryKind
    summary: str
    task_id: str | None
    evidence: tuple[str, ...]
    next_action: str | None


class Outcome(Item):
    title: str
    required_sections: tuple[str, ...]
    status: Literal["draft", "in_review", "finalized"] = "draft"


class Fragment(Item):
    outcome_id: str
    agent_id: str
    section: str
    content: str
    source_run_id: str | None
    status: Literal["draft", "reviewed", "rejected"] = "draft"
    reviewed_by: str | None = None


class Team(Struct):
    id: str  # its lead's session id
    members: dict[str, Member] = {}
    tasks: dict[str, Task] = {}
    runs: dict[str, TeamRun] = {}
    mail: dict[str, Mail] = {}
    log: dict[str, Entry] = {}
    outcomes: dict[str, Outcome] = {}
    fragments: dict[str, Fragment] = {}

    @property
    def present(self) -> list[Member]:
        return [member for member in self.members.values() if member.status != "stopped"]

    @property
    def active_runs(self) -> list[TeamRun]:
        return [run for run in self.runs.values() if run.active]

    def unread(self, agent_id: str) -> list[Mail]:
        return [m for m in self.mail.values() if m.to_agent_id == agent_id and not m.read_at]

    def blockers(self, task: Task) -> list[str]:
        return [other for other in task.depends_on if self.tasks[other].status != "completed"]

    def is_ready(self, task: Task) -> bool:
        return task.status == "pending" and not self.blockers(task)

    def apply(self, event: Event, time: int) -> None:
        match event:
            case ev.TeammateSpawned(name, role, place):
                self.members[name] = Member(name, time, role, place=place)
            case ev.TeammateStopped():
                self.members[event.agent_id].status = "stopped"
            case ev.TaskCreated(name, title, description, creator, depends_on, assignee):
                self.tasks[name] = Task(
                    name, time, title, description, creator, depends_on, assignee
                )
            case ev.TaskMoved():
                task = self.tasks[event.task_id]
                task.status, task.assignee, task.summary = event.status, event.assignee, event.note
            case ev.MailSent(name, sender, recipient, subject, body, task_id):
                self.mail[name] = Mail(name, time, sender, recipient, subject, body, task_id)
            case ev.MailRead():
                self.mail[event.mail_id].read_at = time
            case ev.MissionLogged(name, agent, kind, summary, task_id, evidence, action):
                self.log[name] = Entry(name, time, agent, kind, summary, task_id, evidence, action)
            case ev.TeamRunQueued(name, agent, message, lead_run, task_id, call, fresh, mail):
                self.runs[name] = TeamRun(
                    name, time, agent, message, lead_run, task_id, call, fresh, mail
                )
            case ev.TeamRunStarted():
                run = self.runs[event.team_run_id]
                run.status, run.session_id, run.started_at = "running", event.session_id, time
                member = self.members[run.agent_id]
                member.status, member.session_id = "running", event.session_id
            case ev.TeamRunEnded():
                run = self.runs[event.team_run_id]
                if run.status == "running" == self.members[run.agent_id].status:
                    self.members[run.agent_id].status = "idle"
                run.status, run.ended_at = event.status, time
                run.text, run.iterations = event.text, event.turns
            case ev.OutcomeCreated(name, title, sections):
                self.outcomes[name] = Outcome(name, time, title, sections)
            case ev.FragmentAttached(name, outcome, agent, section, content, source):
                self.fragments[name] = Fragment(
                    name, time, outcome, agent, section, content, source
                )
                self.outcomes[outcome].status = "in_review"
            case ev.FragmentReviewed():
                fragment = self.fragments[event.fragment_id]
                fragment.status = "reviewed" if event.approved else "rejected"
                fragment.reviewed_by = event.agent_id
            case ev.OutcomeFinalized():
                self.outcomes[event.outcome_id].status = "finalized"


def next_id(prefix: str, items: Collection[str], width: int) -> str:
    """A count names the next, unless the team was imported with gaps in its numbers."""
    names = (f"{prefix}_{number:0{width}}" for number in itertools.count(len(items) + 1))
    return next(name for name in names if name not in items)
