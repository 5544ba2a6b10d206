"""Carries out the team tools.

A call is decided on the hub's one loop, and its events and result commit with its start. That
makes a claim atomic, and leaves no call half done for a crash to repeat.
"""

from typing import TYPE_CHECKING

import msgspec

from clined.core.errors import ClinedError, ToolError
from clined.core.events import Event
from clined.core.events import run as runs
from clined.core.events import team as ev
from clined.core.events.child import ChildEnded
from clined.core.events.session import PromptJoined, SessionErased
from clined.core.messages import ToolUse
from clined.core.session import Session
from clined.core.teams import inputs, lineage, rules
from clined.core.teams.state import LEAD
from clined.host.worktree import in_worktree
from clined.hub.children import Children, told
from clined.hub.crew import Crew
from clined.hub.service import Service

if TYPE_CHECKING:
    from clined.hub.hub import Hub


class Teams(Service):
    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._crews: dict[str, Crew] = {}

    def observe(self, session: Session, event: Event) -> None:
        match event:
            case runs.ToolStarted(delegated=True) if event.name in inputs.LEAD_TOOLS:
                self._carry_out(session, ToolUse(event.call_id, event.name, event.input))
            case PromptJoined() if (name := told(session, event)) and (
                crew := self._crew_of(session)
            ):
                if (mail := crew.team.mail.get(name)) and not mail.read_at:
                    crew.record(ev.MailRead(mail.id))
            case ev.ChangesListed() if crew := self._crew_of(session):
                crew.diffs[session.id] = event.diff
            case ChildEnded() if session.has_team:
                (crew := self._crew(session)).child_ended(event)
                crew.advance()
            case runs.RunStarted() | runs.RunEnded() if session.has_team:
                self._crew(session).advance()
            case SessionErased():
                self._crews.pop(session.id, None)

    def opened(self, session: Session) -> None:
        self._crews.pop(session.id, None)
        if session.run and session.has_team:
            self.hub.loop.call_soon(self._rejoin, session)

    def tick(self) -> None:
        for lead_id in [name for name in self._crews if name not in self.hub.sessions.live]:
            del self._crews[lead_id]

    def _rejoin(self, lead: Session) -> None:
        if lead.run:
            self._crew(lead).advance()

    def _crew(self, lead: Session) -> Crew:
        if lead.id not in self._crews:
            self._crews[lead.id] = Crew(self.hub, lead)
        return self._crews[lead.id]

    def _crew_of(self, session: Session) -> Crew | None:
        lead = self.hub.service(Children).reach(session.parent_id or session.id)
        return self._crew(lead) if lead and lead.has_team else None

    def _carry_out(self, session: Session, use: ToolUse) -> None:
        if not session.run or use.id not in session.run.calls:
            return
        crew = self._crew_of(session) if session.parent_id else self._crew(session)
        try:
            if crew is None:
                raise ToolError("Your team cannot be reached.")
            call = msgspec.convert(use.input, inputs.LEAD_TOOLS[use.name], strict=False)
            events, result = rules.decide(self._turn(crew, session, use), call)
        except (ClinedError, msgspec.ValidationError) as error:
            self.hub.sessions.record(
                session.id, runs.ToolFinished(use.id, use.name, error=str(error))
            )
            return
        crew.record(*events)
        if result is not None:
            self.hub.sessions.record(session.id, runs.ToolFinished(use.id, use.name, result))
        crew.advance()

    def _turn(self, crew: Crew, caller: Session, use: ToolUse) -> rules.Turn:
        actor = LEAD
        if caller is not crew.lead:
            own = (member.id for member in crew.team.present if member.session_id == caller.id)
            if not (actor := next(own, "")) or use.name not in inputs.MEMBER_TOOLS:
                raise ToolError("You have no place in the team that allows this.")
        run = crew.lead.run or caller.run
        assert run

        def place_for(name: str) -> ev.Place:
            if run.spec.mode == "plan":
                raise ToolError("Plan mode changes no files, so it makes no worktree.")
            folder = lineage.errand_id("teammate", caller.id, run.id, use.id)
            spec = in_worktree(run.spec, self.hub.paths, folder, f"clined/{name}-{folder[-6:]}")
            assert spec.checkout
            return ev.Place(spec.checkout, spec.cwd, spec.workspace)

        return rules.Turn(crew.team, actor, use.id, run.id, run.started, place_for)
