"""One team at work: records its events, and starts, wakes and answers whom they concern.

`advance` decides from the folds alone, so calling it again, or in another hub, repeats nothing.
"""

from typing import TYPE_CHECKING

from msgspec import structs

from clined.core.errors import ClinedError
from clined.core.events import Event
from clined.core.events import run as runs
from clined.core.events import team as ev
from clined.core.events.child import ChildEnded
from clined.core.session import Session
from clined.core.teams import lineage, rows, rules
from clined.core.teams.state import LEAD, Member, Team, TeamRun
from clined.hub.children import Children, untold

if TYPE_CHECKING:
    from clined.hub.hub import Hub

_STATUS: dict[runs.Reason, ev.RunEnd] = {
    "completed": "completed",
    "aborted": "cancelled",
    "interrupted": "interrupted",
}
_CANCELLED = runs.Ending("aborted", "Cancelled by its lead.")


class Crew:
    """A message to a run has the id of the mail or team run that it tells of."""

    def __init__(self, hub: "Hub", lead: Session) -> None:
        self.lead = lead
        self.team = Team(lead.id)
        self.diffs: dict[str, str] = {}  # by session; each commits with its run's end
        self._sessions = hub.sessions
        self._children = hub.service(Children)
        for record in hub.log.read(lead.id) if lead.has_team else ():
            self.team.apply(record.event, record.time)

    def record(self, *events: Event) -> None:
        if events and not self.lead.has_team:
            self._sessions.record(self.lead.id, ev.TeamFormed())
        for event in events:
            self._sessions.record(self.lead.id, event)
            self.team.apply(event, self.lead.updated)
            if type(event) in rows.EVENT_TYPES:
                self._sessions.record(self.lead.id, rows.progress(self.team, event))
            match event:
                case ev.TeamRunQueued():
                    hold = runs.HoldTaken(event.team_run_id, f"{event.agent_id}'s run")
                    self._sessions.record(self.lead.id, hold)
                case ev.TeamRunEnded():
                    self._release(self.team.runs[event.team_run_id])
                case ev.MailRead():
                    if reader := self._working(self.team.mail[event.mail_id].to_agent_id):
                        self._children.untell(reader, event.mail_id)

    def child_ended(self, end: ChildEnded) -> None:
        diff = self.diffs.pop(end.child_id, None)
        for run in self.team.active_runs:
            if run.session_id == end.child_id:
                status = _STATUS.get(end.reason, "failed")
                text = end.text + rows.changes(self.team.members[run.agent_id], diff)
                self._finish(run, ev.TeamRunEnded(run.id, status, text, end.turns))

    def advance(self) -> None:
        lead, team = self.lead, self.team
        for run in team.active_runs:
            if run.status == "queued" and not self._is_current(run):
                self.record(ev.TeamRunEnded(run.id, "cancelled", "The lead's run ended."))
        running = {run.session_id for run in team.active_runs}
        for started in list(lead.children.values()):
            if started.call_id is None and started.child_id not in running:
                self._children.end(started, _CANCELLED)
        if lead.run is None:
            return
        for member in team.present:
            self.record(*rules.waking(team, member, lead.run.id, lead.run.started))
        for run in team.active_runs:
            member = team.members[run.agent_id]
            free = member.status == "idle" and member.session_id not in lead.children
            if run.status == "queued" and free:
                self._start(run, member)
        for name in (LEAD, *(member.id for member in team.present)):
            if (unread := team.unread(name)) and (reader := self._working(name)):
                for mail in unread:
                    self._children.tell(reader, mail.id, rows.letter(mail))
        for call in list(lead.run.calls.values()):
            if call.state == "delegated" and call.use.name == "team_await_runs":
                self._answer_wait(call.use.id, call.use.input.get("runId"))

    def _is_current(self, run: TeamRun) -> bool:
        return self.lead.run is not None and self.lead.run.id == run.lead_run_id

    def _working(self, agent_id: str) -> Session | None:
        if agent_id == LEAD:
            return self.lead
        member = self.team.members[agent_id]
        return self._children.reach(member.session_id) if member.status == "running" else None

    def _start(self, run: TeamRun, member: Member) -> None:
        assert self.lead.run
        unread = self.team.unread(member.id)
        try:
            spec = structs.replace(lineage.inherited(self.lead.run), spawn_agent=False)
            metadata = {}
            if place := member.place:
                spec = structs.replace(spec, **structs.asdict(place))
                metadata[lineage.BRANCH] = place.checkout.branch or ""
            session_id = self._children.launch(
                self.lead,
                lineage.Child(member.id, member.role_prompt, spec, metadata),
                rows.assignment(run, unread),
                key=run.id,
                session_id=None if run.fresh else member.session_id,
            )
        except ClinedError as error:
            self._finish(run, ev.TeamRunEnded(run.id, "failed", str(error)))
        else:
            self.record(*(ev.MailRead(m.id) for m in unread), ev.TeamRunStarted(run.id, session_id))

    def _finish(self, run: TeamRun, ended: ev.TeamRunEnded) -> None:
        self.record(*rules.run_ending(self.team, ended))
        if run.call_id is None and self._is_current(run):
            self._children.tell(self.lead, run.id, rows.run_report(self.team, run))

    def _release(self, run: TeamRun) -> None:
        if not self._is_current(run):
            return
        self._sessions.record(self.lead.id, runs.HoldReleased(run.id))
        if run.call_id:
            output = {"agentId": run.agent_id, "mode": "sync", "status": run.status}
            extra = {"dispatched": True, "runId": run.id, "iterations": run.iterations}
            if run.status == "completed":
                self._answer(run.call_id, output | extra | {"text": run.text})
            else:
                cause = f"{run.agent_id} did not finish ({run.status}): {run.text}"
                self._answer(run.call_id, output | extra, cause)

    def _answer_wait(self, call_id: str, run_id: str | None) -> None:
        """The result carries the reports that the lead has not seen, in place of their messages."""
        if run_id and run_id not in self.team.runs:
            return  # the call is about to be refused
        unseen = untold(self.lead)
        news = [run for run in self.team.runs.values() if run.active or run.id in unseen]
        awaited = [self.team.runs[run_id]] if run_id else news
        if any(run.active for run in awaited) and not self.team.unread(LEAD):
            return
        for run in awaited:
            self._children.untell(self.lead, run.id)
        self._answer(call_id, [rows.run_row(run, whole=True) for run in awaited])

    def _answer(self, call_id: str, output: object, error: str | None = None) -> None:
        if self.lead.run and (call := self.lead.run.calls.get(call_id)):
            result = runs.ToolFinished(call_id, call.use.name, output, error)
            self._sessions.record(self.lead.id, result)
