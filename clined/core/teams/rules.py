"""What a team tool's call does: its events and its result, or a `ToolError` and nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from clined.core.errors import ToolError
from clined.core.events import Event
from clined.core.events import team as ev
from clined.core.teams import board, inputs, rows
from clined.core.teams.lookup import agent_named, find, teammate
from clined.core.teams.state import LEAD, Member, Team, TeamRun, next_id

MAX_TEAMMATES = 8
MAX_RUNS = 200  # in one run of the lead's, which also ends teammates waking each other forever
MAX_MAIL = 2000  # likewise
MAX_UNREAD = 20

Move = tuple[list[Event], Any]  # a result of None comes later


@dataclass(frozen=True)
class Turn:
    """Who calls, and in which run of the lead's."""

    team: Team
    actor: str
    call_id: str
    lead_run_id: str
    lead_run_started: int
    place_for: Callable[[str], ev.Place]  # a new worktree for the teammate of this name


def decide(turn: Turn, call: inputs.Input) -> Move:
    team, actor = turn.team, turn.actor
    match call:
        case inputs.SpawnTeammate():
            _check_vacancy(team, call.agent_id)
            place = turn.place_for(call.agent_id) if call.worktree else None
            spawned = ev.TeammateSpawned(call.agent_id, call.role_prompt, place)
            return [spawned], {"agentId": call.agent_id, "status": "spawned"}
        case inputs.ShutdownTeammate():
            events = _dismissal(team, teammate(team, call.agent_id), call.reason or "")
            return events, {"agentId": call.agent_id, "status": "stopped"}
        case inputs.Cleanup():
            if active := team.active_runs:
                raise ToolError(f"Await or cancel {', '.join(run.id for run in active)} first.")
            return [e for m in team.present for e in _dismissal(team, m, "")], {"status": "cleaned"}
        case inputs.Status():
            return [], rows.status(team)
        case inputs.TaskAction():
            return board.act(team, actor, call)
        case inputs.RunTask():
            return _run_task(turn, call)
        case inputs.ListRuns():
            return [], [rows.run_row(run) for run in team.runs.values() if _wanted(run, call)]
        case inputs.AwaitRuns():
            if call.run_id:
                find(team.runs, call.run_id, "run")
            return [], None
        case inputs.CancelRun():
            if not (run := find(team.runs, call.run_id, "run")).active:
                return [], {"runId": run.id, "status": run.status}
            ended = ev.TeamRunEnded(run.id, "cancelled", call.reason or "Cancelled by the lead.")
            return run_ending(team, ended), {"runId": run.id, "status": "cancelled"}
        case inputs.SendMessage():
            [sent] = _mail(turn, call, [agent_named(team, call.to_agent_id)])
            return [sent], {"id": sent.mail_id, "toAgentId": call.to_agent_id}
        case inputs.Broadcast():
            others = [name for name in (LEAD, *(m.id for m in team.present)) if name != actor]
            return [*_mail(turn, call, others)], {"delivered": len(others)}
        case inputs.ReadMailbox():
            unread = team.unread(actor)
            own = (mail for mail in team.mail.values() if mail.to_agent_id == actor)
            shown = [*map(rows.row, own if call.unread_only is False else unread)]
            return [ev.MailRead(mail.id) for mail in unread], shown
        case inputs.MissionLog(kind, summary, task_id, evidence, action):
            name = next_id("log", team.log, 6)
            logged = ev.MissionLogged(name, actor, kind, summary, task_id, evidence or (), action)
            return [logged], {"id": name}
    return _outcome(team, actor, call)


def _check_vacancy(team: Team, name: str) -> None:
    taken = {LEAD, team.id, *(member.id for member in team.present)}
    if name in taken:
        raise ToolError(f"The name {name} is taken.")
    if len(team.present) >= MAX_TEAMMATES:
        raise ToolError(f"A team has {MAX_TEAMMATES} teammates at most: shut one down first.")


def run_ending(team: Team, ended: ev.TeamRunEnded) -> list[Event]:
    """A run that is cut short gives its tasks back, so that they can be claimed again."""
    run = team.runs[ended.team_run_id]
    if ended.status == "completed" or run.status == "queued":
        return [ended]
    return [ended, *board.freed(team, run.agent_id, f"{run.id} of {run.agent_id}: {ended.status}")]


def waking(team: Team, member: Member, lead_run_id: str, since: int) -> list[Event]:
    """A run for an idle teammate that has new mail. One mail wakes it once at most."""
    unread = team.unread(member.id)
    if not unread or unread[-1].created_at < since or _spent(team, lead_run_id):
        return []
    newest = unread[-1].id
    runs = team.runs.values()
    if any(run.mail_id == newest or (run.active and run.agent_id == member.id) for run in runs):
        return []
    name, message = next_id("run", team.runs, 5), "Act on this mail, if it asks anything of you."
    return [ev.TeamRunQueued(name, member.id, message, lead_run_id, mail_id=newest)]


def _spent(team: Team, lead_run_id: str) -> bool:
    return sum(run.lead_run_id == lead_run_id for run in team.runs.values()) >= MAX_RUNS


def _dismissal(team: Team, member: Member, reason: str) -> list[Event]:
    why = f"{member.id} was shut down. {reason}".strip()
    own = (run for run in team.active_runs if run.agent_id == member.id)
    return [
        *(ev.TeamRunEnded(run.id, "cancelled", why) for run in own),
        *board.freed(team, member.id, why, reserved=True),
        ev.TeammateStopped(member.id, reason),
    ]


def _run_task(turn: Turn, call: inputs.RunTask) -> Move:
    team, waits = turn.team, call.run_mode != "async"
    member = teammate(team, call.agent_id)
    if call.task_id:
        find(team.tasks, call.task_id, "task")
    if _spent(team, turn.lead_run_id):
        raise ToolError(f"The team has had its {MAX_RUNS} runs: finish, and report what is left.")
    queued = ev.TeamRunQueued(
        next_id("run", team.runs, 5),
        member.id,
        call.task,
        turn.lead_run_id,
        call.task_id or None,
        turn.call_id if waits else None,
        fresh=call.continue_conversation is False,
    )
    if waits:
        return [queued], None
    result = {"agentId": member.id, "mode": "async", "status": "queued", "dispatched": True}
    return [queued], result | {
        "message": "Its report will come to you.",
        "runId": queued.team_run_id,
    }


def _wanted(run: TeamRun, call: inputs.ListRuns) -> bool:
    return (
        call.status in (None, run.status)
        and (not call.agent_id or call.agent_id == run.agent_id)
        and (run.active or call.include_completed is not False)
    )


def _mail(turn: Turn, call: inputs.Broadcast, recipients: list[str]) -> list[ev.MailSent]:
    team = turn.team
    if turn.actor in recipients:
        raise ToolError("That is you.")
    if sum(mail.created_at >= turn.lead_run_started for mail in team.mail.values()) >= MAX_MAIL:
        raise ToolError(f"The team has sent its {MAX_MAIL} mails: put the rest in your report.")
    if full := [name for name in recipients if len(team.unread(name)) >= MAX_UNREAD]:
        raise ToolError(f"Nothing was sent: {full[0]} has {MAX_UNREAD} unread mails already.")
    return [
        ev.MailSent(f"msg_{n:05}", turn.actor, name, call.subject, call.body, call.task_id)
        for n, name in enumerate(recipients, len(team.mail) + 1)
    ]


def _outcome(team: Team, actor: str, call: inputs.Input) -> Move:
    match call:
        case inputs.CreateOutcome(title, sections):
            name = next_id("out", team.outcomes, 4)
            result = {"outcomeId": name, "status": "draft", "requiredSections": list(sections)}
            return [ev.OutcomeCreated(name, title, sections)], result
        case inputs.AttachFragment(outcome_id, section, content, source):
            _check_open(team, outcome_id)
            name = next_id("frag", team.fragments, 5)
            attached = ev.FragmentAttached(name, outcome_id, actor, section, content, source)
            return [attached], {"fragmentId": name, "status": "draft"}
        case inputs.ReviewFragment(name, approved):
            _check_open(team, find(team.fragments, name, "fragment").outcome_id)
            result = {"fragmentId": name, "status": "reviewed" if approved else "rejected"}
            return [ev.FragmentReviewed(name, actor, approved)], result
        case inputs.FinalizeOutcome(name):
            _check_open(team, name)
            own = (part for part in team.fragments.values() if part.outcome_id == name)
            covered = {part.section for part in own if part.status == "reviewed"}
            if missing := [s for s in team.outcomes[name].required_sections if s not in covered]:
                raise ToolError(f"These sections have no approved fragment: {', '.join(missing)}.")
            return [ev.OutcomeFinalized(name)], {"outcomeId": name, "status": "finalized"}
    assert isinstance(call, inputs.ListOutcomes)
    return [], [rows.outcome_row(team, outcome) for outcome in team.outcomes.values()]


def _check_open(team: Team, outcome_id: str) -> None:
    if find(team.outcomes, outcome_id, "outcome").status == "finalized":
        raise ToolError(f"{outcome_id} is finalized already.")
