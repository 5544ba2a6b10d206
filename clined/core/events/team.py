"""Events of a team. They are in its lead's stream, so deleting the lead erases them.

Members are named by their agent id, and the lead by "lead".
"""

from typing import ClassVar, Literal

from msgspec import Struct

from clined.core.events.base import Event
from clined.core.messages import Json
from clined.core.spec import Checkout

TaskStatus = Literal["pending", "in_progress", "blocked", "completed"]
RunEnd = Literal["completed", "failed", "cancelled", "interrupted"]
EntryKind = Literal["progress", "handoff", "blocked", "decision", "done", "error"]


class Place(Struct, frozen=True):
    """Where a teammate with a worktree of its own works."""

    checkout: Checkout
    cwd: str
    workspace: str


class TeamFormed(Event, frozen=True, tag="team.formed"):
    """The first of a team's events. From here on, the lead has all the team tools."""


class TeammateSpawned(Event, frozen=True, tag="team.teammate_spawned"):
    """A teammate has no session until its first run."""

    agent_id: str
    role: str
    place: Place | None = None


class TeammateStopped(Event, frozen=True, tag="team.teammate_stopped"):
    agent_id: str
    reason: str = ""


class TaskCreated(Event, frozen=True, tag="team.task_created"):
    task_id: str
    title: str
    description: str
    created_by: str
    depends_on: tuple[str, ...] = ()
    assignee: str | None = None


class TaskMoved(Event, frozen=True, tag="team.task_moved"):
    task_id: str
    status: TaskStatus
    assignee: str | None
    note: str = ""  # what was done, or what is in the way


class MailSent(Event, frozen=True, tag="team.mail_sent"):
    mail_id: str
    sender: str
    recipient: str
    subject: str
    body: str
    task_id: str | None = None


class MailRead(Event, frozen=True, tag="team.mail_read"):
    """It commits with the event that puts the mail before its recipient's model."""

    mail_id: str


class MissionLogged(Event, frozen=True, tag="team.mission_logged"):
    entry_id: str
    agent_id: str
    entry_kind: EntryKind
    summary: str
    task_id: str | None = None
    evidence: tuple[str, ...] = ()
    next_action: str | None = None


class TeamRunQueued(Event, frozen=True, tag="team.run_queued"):
    team_run_id: str
    agent_id: str
    message: str
    lead_run_id: str
    task_id: str | None = None
    call_id: str | None = None  # the lead's call that waits for it
    fresh: bool = False  # in a new session
    mail_id: str | None = None  # the mail that woke the teammate


class TeamRunStarted(Event, frozen=True, tag="team.run_started"):
    team_run_id: str
    session_id: str


class TeamRunEnded(Event, frozen=True, tag="team.run_ended"):
    team_run_id: str
    status: RunEnd
    text: str
    turns: int = 0


class OutcomeCreated(Event, frozen=True, tag="team.outcome_created"):
    outcome_id: str
    title: str
    sections: tuple[str, ...]


class FragmentAttached(Event, frozen=True, tag="team.fragment_attached"):
    fragment_id: str
    outcome_id: str
    agent_id: str
    section: str
    content: str
    source_run_id: str | None = None


class FragmentReviewed(Event, frozen=True, tag="team.fragment_reviewed"):
    fragment_id: str
    agent_id: str
    approved: bool


class OutcomeFinalized(Event, frozen=True, tag="team.outcome_finalized"):
    outcome_id: str


class TeamProgressed(Event, frozen=True, tag="team.progressed"):
    """The team's counts after a change, so that a view needs no fold."""

    transient: ClassVar[bool] = True
    summary: Json
    last_event: Json


class ChangesListed(Event, frozen=True, tag="changes.listed"):
    """In a teammate's own stream: what its worktree holds as its run ends."""

    diff: str
