"""A team as its members and clients are shown it."""

from collections import Counter
from typing import get_args

import msgspec

from clined.core.events import Event
from clined.core.events import team as ev
from clined.core.messages import Json
from clined.core.teams.lineage import clipped
from clined.core.teams.state import Item, Mail, Member, Outcome, Task, Team, TeamRun

_PREVIEW = 200

# Cline's names, for `team.progress`.
EVENT_TYPES: dict[type[Event], str] = {
    ev.TeammateSpawned: "teammate_spawned",
    ev.TeammateStopped: "teammate_shutdown",
    ev.TaskCreated: "team_task_updated",
    ev.TaskMoved: "team_task_updated",
    ev.MailSent: "team_message",
    ev.MissionLogged: "team_mission_log",
    ev.TeamRunQueued: "run_queued",
    ev.TeamRunStarted: "run_started",
    ev.TeamRunEnded: "run_completed",
    ev.OutcomeCreated: "outcome_created",
    ev.FragmentAttached: "outcome_fragment_attached",
    ev.FragmentReviewed: "outcome_fragment_reviewed",
    ev.OutcomeFinalized: "outcome_finalized",
}
_STATUSES = {
    "members": ("idle", "running", "stopped"),
    "tasks": get_args(ev.TaskStatus),
    "runs": ("queued", "running", *get_args(ev.RunEnd)),
    "outcomes": ("draft", "in_review", "finalized"),
    "fragments": ("draft", "reviewed", "rejected"),
}


def row(item: Item) -> Json:
    fields: Json = msgspec.json.decode(msgspec.json.encode(item))
    return fields


def member_row(member: Member) -> Json:
    fields = row(member)
    del fields["place"]
    return fields | _worktree(member)


def _worktree(member: Member) -> Json:
    if member.place is None:
        return {}
    return {"worktree": member.place.checkout.root, "branch": member.place.checkout.branch}


def task_row(team: Team, task: Task) -> Json:
    return row(task) | {"isReady": team.is_ready(task), "blockedBy": team.blockers(task)}


def run_row(run: TeamRun, *, whole: bool = False) -> Json:
    kept = ("id", "agentId", "taskId", "status", "sessionId", "startedAt", "endedAt", "iterations")
    fields = row(run)
    result = "resultSummary" if run.active or run.status == "completed" else "error"
    return {key: fields[key] for key in kept} | {
        "messagePreview": run.message[:_PREVIEW],
        result: run.text if whole else clipped(run.text, _PREVIEW),
    }


def outcome_row(team: Team, outcome: Outcome) -> Json:
    own = [row(part) for part in team.fragments.values() if part.outcome_id == outcome.id]
    return row(outcome) | {"fragments": own}


def counts(team: Team, part: str) -> dict[str, int]:
    found = Counter(item.status for item in getattr(team, part).values())
    return {status: found[status] for status in _STATUSES[part]}


def status(team: Team) -> Json:
    runs = counts(team, "runs")
    members = [
        {"agentId": member.id, "role": "teammate", "status": member.status} | _worktree(member)
        for member in team.members.values()
    ]
    return {
        "teamId": team.id,
        "teamName": team.id,
        "members": [{"agentId": "lead", "role": "lead"}, *members],
        "taskCounts": counts(team, "tasks"),
        "unreadMessages": sum(not mail.read_at for mail in team.mail.values()),
        "missionLogEntries": len(team.log),
        "activeRuns": runs["running"],
        "queuedRuns": runs["queued"],
        "outcomeCounts": counts(team, "outcomes"),
    }


def whole(team: Team) -> Json:
    return {
        "teamId": team.id,
        "members": [member_row(member) for member in team.members.values()],
        "tasks": [task_row(team, task) for task in team.tasks.values()],
        "runs": [run_row(run, whole=True) for run in team.runs.values()],
        "mail": [row(mail) for mail in team.mail.values()],
        "log": [row(entry) for entry in team.log.values()],
        "outcomes": [outcome_row(team, outcome) for outcome in team.outcomes.values()],
    }


def progress(team: Team, event: Event) -> ev.TeamProgressed:
    summary = {
        part: {"total": len(getattr(team, part)), "byStatus": counts(team, part)}
        for part in _STATUSES
    }
    names = {"agentId": "agent_id", "taskId": "task_id", "runId": "team_run_id"}
    last = {key: value for key, name in names.items() if (value := getattr(event, name, None))}
    kind = f"run_{event.status}" if isinstance(event, ev.TeamRunEnded) else EVENT_TYPES[type(event)]
    return ev.TeamProgressed(summary, {"eventType": kind, **last})


def letter(mail: Mail) -> str:
    about = f" about {mail.task_id}" if mail.task_id else ""
    return f"[Team mail {mail.id} from {mail.from_agent_id}{about}] {mail.subject}\n{mail.body}"


def assignment(run: TeamRun, mail: list[Mail]) -> str:
    """The prompt of a teammate's run."""
    board = f"This is {run.task_id} on the task board." if run.task_id else ""
    return "\n\n".join(filter(None, [*map(letter, mail), run.message, board]))


def run_report(team: Team, run: TeamRun) -> str:
    """What the lead is told of a run that it did not wait for."""
    ready = [task.id for task in team.tasks.values() if team.is_ready(task)]
    board = f"\n\nReady on the board: {', '.join(ready[:20])}." if ready else ""
    return f"[Team run {run.id} of {run.agent_id}: {run.status}]\n{run.text}{board}"


def changes(member: Member, diff: str | None) -> str:
    """What a report adds about a teammate's worktree."""
    if member.place is None:
        return ""
    checkout = member.place.checkout
    place = f"\n\nIts work is on branch {checkout.branch}, in the worktree {checkout.root}."
    if diff is None:
        return f"{place} It may not all be committed."
    return f"{place} Merge the branch to take it:\n{diff}" if diff else f"{place} Nothing changed."
