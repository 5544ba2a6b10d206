"""Child sessions: starts their runs, tells their parents about them, and ends them in time.

Whatever a child's event means for its parent (a cost, an approval, a report) is recorded in the
same commit, so a crash cannot part the two. A child's run ends with the parent's run that
started it, and when that run's budget is spent.
"""

import asyncio
import contextlib
from typing import TYPE_CHECKING

import msgspec
from msgspec import structs

from clined.core.errors import ClinedError
from clined.core.events import Event
from clined.core.events import run as runs
from clined.core.events.child import ChildActed, ChildEnded, ChildStarted
from clined.core.events.session import PromptAccepted, PromptJoined, PromptWithdrawn, SessionCreated
from clined.core.ids import new_id
from clined.core.session import Session
from clined.core.teams import lineage
from clined.hub.service import Service

if TYPE_CHECKING:
    from clined.hub.hub import Hub

_SHOWN_VALUE_BYTES = 1000
_PARENT_GONE = runs.Ending("aborted", "Its parent's run ended.")


class Children(Service):
    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._ending: dict[asyncio.Task[None], str] = {}  # each with its family's root

    def launch(
        self,
        parent: Session,
        child: lineage.Child,
        prompt: str,
        *,
        key: str,
        session_id: str | None = None,
        call_id: str | None = None,
    ) -> str:
        """Start a child's run, in a new session unless `session_id` names one that exists.

        `key` tells this errand from the others of the parent's run. Returns the session's id.
        """
        hub, run = self.hub, parent.run
        assert run
        secrets = hub.runs.secrets_for(parent, run.id, run.spec)
        run_id = lineage.errand_id("run", parent.id, run.id, key)
        if not session_id or not hub.sessions.exists(session_id):
            session_id = lineage.errand_id("agent", parent.id, run.id, key)
        metadata = child.metadata | {lineage.AGENT_ID: child.name, lineage.ROLE: child.role}
        metadata[lineage.ROOT] = lineage.root_of(parent)
        session = hub.sessions.create(
            session_id,
            SessionCreated(
                child.spec,
                parent.creator,
                metadata=metadata
                | {"title": f"{child.name}: {prompt.strip()}".split("\n")[0][:120]},
                parent_id=parent.id,
            ),
        )
        hub.sessions.record(
            parent.id, ChildStarted(session_id, child.name, run_id, run.id, call_id)
        )
        hub.sessions.record(session_id, *lineage.loans(parent, session))
        hub.runs.accept(session, PromptAccepted(run_id, prompt, spec=child.spec), secrets)
        return session_id

    def tell(self, session: Session, message_id: str, text: str) -> None:
        """Wake the open run with `text`. If the run ends first, the message is withdrawn."""
        if session.run and message_id not in untold(session):
            message = PromptAccepted(
                new_id("run"),
                text,
                delivery="steer",
                client_id=lineage.MESSENGER,
                request_id=message_id,
            )
            self.hub.sessions.record(session.id, message)

    def untell(self, session: Session, message_id: str) -> None:
        if run_id := untold(session).get(message_id):
            self.hub.sessions.record(session.id, PromptWithdrawn(run_id))

    def end(self, started: ChildStarted, ending: runs.Ending) -> None:
        """End a child's run. Its parent hears of that as of any other end."""
        if (child := self.reach(started.child_id)) is None:
            return
        if started.run_id in child.queue:
            self.hub.sessions.record(child.id, PromptWithdrawn(started.run_id))
        elif child.run and child.run.id == started.run_id:
            self._end_run(child, ending)

    def reach(self, session_id: str | None) -> Session | None:
        """A relative, unless it was deleted or another process has it."""
        with contextlib.suppress(ClinedError):
            return self.hub.sessions.open(session_id) if session_id else None
        return None

    def opened(self, session: Session) -> None:
        if session.children or (session.parent_id and session.busy):
            self.hub.loop.call_soon(self._rejoin, session.id)

    def observe(self, session: Session, event: Event) -> None:
        if session.queue and session.run is None:
            # Left there, a message would start a run with a new budget and deadline.
            self.hub.sessions.record(session.id, *map(PromptWithdrawn, untold(session).values()))
        if session.parent_id:
            self._pass_up(session, event)
        if session.children:
            self._restrain(session)

    async def stop(self) -> None:
        while self._ending:
            await asyncio.wait(self._ending)

    async def ended(self, root_id: str) -> None:
        """Wait until a family's runs that are being ended are over, and those that they end."""
        while ending := [task for task, root in self._ending.items() if root == root_id]:
            await asyncio.wait(ending)

    def _end_run(self, session: Session, ending: runs.Ending) -> None:
        task = self.hub.supervisor.end_run(session, ending)
        self._ending[task] = lineage.root_of(session)
        task.add_done_callback(lambda done: self._ending.pop(done, None))

    def _restrain(self, parent: Session) -> None:
        run = parent.run
        for started in list(parent.children.values()):
            current = run and run.id == started.parent_run_id
            if ending := lineage.overspent(run) if run and current else _PARENT_GONE:
                self.end(started, ending)

    def _rejoin(self, session_id: str) -> None:
        """Open a session's relatives, and catch up on ends that another process logged."""
        if (session := self.reach(session_id)) is None:
            return
        self.reach(session.parent_id)
        for started in list(session.children.values()):
            with contextlib.suppress(ClinedError):
                if self.hub.sessions.exists(started.child_id):
                    summary = self.hub.sessions.open(started.child_id).runs.get(started.run_id)
                    if summary and not summary.ended:
                        continue
                self._ended(session, started, self._logged_end(started))
        self._restrain(session)

    def _logged_end(self, started: ChildStarted) -> runs.RunEnded:
        for record in self.hub.log.read(started.child_id):
            if isinstance(end := record.event, runs.RunEnded) and end.run_id == started.run_id:
                return end
        return runs.RunEnded(started.run_id, "aborted", "It was withdrawn or deleted.")

    def _pass_up(self, child: Session, event: Event) -> None:
        """A parent that is itself a child passes on what is recorded here, in the same way."""
        if (parent := self.reach(child.parent_id)) is None:
            return
        if isinstance(event, runs.ApprovalResolved) and event.approval_id in parent.relayed:
            self.hub.sessions.record(parent.id, structs.replace(event, relayed=True))
        if (started := parent.children.get(child.id)) is None:
            return
        match event:
            case runs.RunEnded() if event.run_id == started.run_id:
                self._ended(parent, started, event)
            case PromptWithdrawn() if event.run_id == started.run_id:
                self._ended(parent, started, self._logged_end(started))
            case _ if echo := _echo(started, event):
                self.hub.sessions.record(parent.id, echo)

    def _ended(self, parent: Session, started: ChildStarted, end: runs.RunEnded) -> None:
        if parent.children.get(started.child_id) != started:
            return
        text, usage = lineage.clipped(end.text), end.usage + end.child_usage
        ended = ChildEnded(
            started.child_id, started.name, end.reason, text, end.turns, usage, end.denials
        )
        events: list[Event] = [ended]
        if (run := parent.run) and run.id == started.parent_run_id:
            if call := run.calls.get(started.call_id or ""):
                events.append(lineage.report(call.use.id, call.use.name, ended))
            if run.local and end.reason == "interrupted":  # the same process ran the parent
                self._end_run(parent, runs.Ending(end.reason, end.text))
        self.hub.sessions.record(parent.id, *events)


def untold(session: Session) -> dict[str | None, str]:
    """The messages that have not reached the session's model, and the ids of their prompts."""
    return {
        p.request_id: p.run_id for p in session.queue.values() if p.client_id == lineage.MESSENGER
    }


def told(session: Session, joined: PromptJoined) -> str | None:
    """The message, if it is one, that has just reached the session's model."""
    prompt = session.runs.get(joined.run_id)
    return prompt.request_id if prompt and prompt.client_id == lineage.MESSENGER else None


def _echo(started: ChildStarted, event: Event) -> Event | None:
    match event:
        case runs.ModelReplied() | runs.UsageCharged():
            return runs.UsageCharged(event.usage, event.provider, event.model, started.child_id)
        case runs.ApprovalRequested():
            return event if event.asker else structs.replace(event, asker=started.name)
        case runs.ToolStarted():
            brief = {
                key: value
                for key, value in event.input.items()
                if len(msgspec.json.encode(value)) <= _SHOWN_VALUE_BYTES
            }
            return ChildActed(started.child_id, started.name, event.name, brief)
        case ChildActed():
            return event
    return None
