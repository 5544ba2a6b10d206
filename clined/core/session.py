"""The fold of a session: its settings, its queue and its open run. It holds no transcript."""

from typing import Literal

from msgspec import Struct, structs

from clined.core.capabilities import Offer
from clined.core.events import Event
from clined.core.events import run as run_events
from clined.core.events import session as ev
from clined.core.events.child import ChildEnded, ChildStarted
from clined.core.events.clients import CapabilitiesOffered
from clined.core.events.team import TeamFormed
from clined.core.messages import Json, Usage
from clined.core.run import Run
from clined.core.spec import RunSpec

Status = Literal["idle", "running", "pending", "completed", "aborted", "failed"]

PROMPT_PREVIEW = 2000
REMEMBERED = 100  # runs and participants kept in the fold; the log has them all


class RunSummary(Struct, omit_defaults=True):
    accepted: int
    client_id: str
    request_id: str | None = None
    started: int | None = None
    ended: int | None = None
    reason: run_events.Reason | None = None
    error: str | None = None


class Participant(Struct, frozen=True):
    role: ev.Role
    attached: int


class Session(Struct, kw_only=True):
    id: str
    spec: RunSpec = RunSpec()
    created: int = 0
    updated: int = 0
    creator: str = "hub"
    interactive: bool = False
    metadata: Json = {}
    parent_id: str | None = None
    schedule_id: str | None = None
    participants: dict[str, Participant] = {}
    offers: dict[str, tuple[Offer, ...]] = {}  # by client; replaced, as other threads read it

    prompt: str = ""  # the start of the first one
    queue: dict[str, ev.PromptAccepted] = {}
    run: Run | None = None
    runs: dict[str, RunSummary] = {}
    reason: run_events.Reason | None = None  # why the last run ended
    usage: Usage = Usage()
    child_usage: Usage = Usage()

    children: dict[str, ChildStarted] = {}  # those at work
    relayed: dict[str, run_events.ApprovalRequested] = {}  # descendants' open requests
    has_team: bool = False

    epoch: int = 0
    spoke: run_events.SpokeAttached | None = None

    @property
    def exists(self) -> bool:
        return self.created > 0

    @property
    def busy(self) -> bool:
        return self.run is not None or bool(self.queue)

    @property
    def title(self) -> str:
        return str(self.metadata.get("title") or self.prompt.strip().partition("\n")[0][:120])

    @property
    def approvals(self) -> list[run_events.ApprovalRequested]:
        """What it waits for a person to answer: its own requests, then its descendants'."""
        return [*(self.run.approvals if self.run else ()), *self.relayed.values()]

    @property
    def status(self) -> Status:
        if self.busy:
            return "pending" if self.approvals else "running"
        if self.interactive or self.reason is None:
            return "idle"
        if self.reason in ("error", "misconfigured", "unverified", "denied", "interrupted"):
            return "failed"
        return "completed" if self.reason == "completed" else "aborted"

    def accepts(self, event: Event) -> bool:
        """Nothing follows a tombstone. And the hub and a spoke may settle the same call or request
        at the same moment, when one of them ends the run: the first to be logged counts."""
        match event:
            case run_events.ToolFinished():
                return self.run is not None and event.call_id in self.run.calls
            case run_events.ApprovalResolved():
                return any(event.approval_id == request.approval_id for request in self.approvals)
        return self.exists or isinstance(event, ev.SessionCreated)

    def apply(self, event: Event, time: int) -> None:
        if event.transient:
            return
        if self.run:
            self.run.apply(event)
        match event:
            case run_events.ModelReplied() | run_events.UsageCharged(child_id=None):
                self.usage += event.usage
            case run_events.UsageCharged():
                self.child_usage += event.usage
            case run_events.SpokeAttached():
                self.epoch, self.spoke = event.epoch, event
                return
            case run_events.SpokeDetached():
                self.spoke = None
                return
            case ev.ClientAttached():
                self.participants[event.client_id] = Participant(event.role, time)
                _trim(self.participants, keep=self.creator)
                return
            case CapabilitiesOffered():
                lent = self.offers | {event.client_id: event.offers}
                self.offers = {client: offers for client, offers in lent.items() if offers}
                return
            case ChildStarted():
                self.children[event.child_id] = event
            case ChildEnded():
                started = self.children.pop(event.child_id, None)
                if started and self.run and self.run.id == started.parent_run_id:
                    self.run.denials += event.denials
            case run_events.ApprovalRequested() if event.asker:
                self.relayed[event.approval_id] = event
            case run_events.ApprovalResolved():
                self.relayed.pop(event.approval_id, None)
            case TeamFormed():
                self.has_team = True
            case run_events.RunStarted():
                self._start(event, time)
            case run_events.RunEnded():
                self.run, self.reason = None, event.reason
                summary = self.runs[event.run_id]
                summary.ended, summary.reason = time, event.reason
                summary.error = None if event.reason == "completed" else event.text[:500]
            case ev.PromptAccepted() | ev.PromptEdited() | ev.PromptWithdrawn() | ev.PromptJoined():
                self._requeue(event, time)
            case ev.SessionCreated():
                self._create(event, time)
            case ev.SessionUpdated():
                merged = self.metadata | event.metadata
                self.metadata = {key: value for key, value in merged.items() if value is not None}
                self.spec = event.spec or self.spec
            case ev.SessionErased():
                blank = Session(id=self.id)
                for name in self.__struct_fields__:
                    setattr(self, name, getattr(blank, name))
        self.updated = time

    def _create(self, event: ev.SessionCreated, time: int) -> None:
        self.spec, self.created, self.creator = event.spec, time, event.client_id
        self.interactive, self.metadata = event.interactive, event.metadata
        self.parent_id, self.schedule_id = event.parent_id, event.schedule_id
        self.participants[event.client_id] = Participant("creator", time)

    def _start(self, event: run_events.RunStarted, time: int) -> None:
        spec = self.queue.pop(event.run_id).spec or self.spec
        self.run = Run(id=event.run_id, spec=spec, started=time, local=event.local)
        self.runs[event.run_id].started = time

    def _requeue(
        self,
        event: ev.PromptAccepted | ev.PromptEdited | ev.PromptWithdrawn | ev.PromptJoined,
        time: int,
    ) -> None:
        match event:
            case ev.PromptAccepted():
                self.queue[event.run_id] = event
                policy = event.spec.command_permissions if event.spec else None
                if policy and not self.spec.command_permissions:  # no later prompt runs without
                    self.spec = structs.replace(self.spec, command_permissions=policy)
                self.runs[event.run_id] = RunSummary(time, event.client_id, event.request_id)
                self.prompt = self.prompt or event.text[:PROMPT_PREVIEW]
                ended = (run_id for run_id, summary in self.runs.items() if summary.ended)
                if len(self.runs) > REMEMBERED and (oldest := next(ended, None)):
                    del self.runs[oldest]
            case ev.PromptEdited() if old := self.queue.get(event.run_id):
                self.queue[event.run_id] = structs.replace(
                    old, text=event.text or old.text, delivery=event.delivery or old.delivery
                )
            case ev.PromptWithdrawn() | ev.PromptJoined():
                self.queue.pop(event.run_id, None)
                if summary := self.runs.get(event.run_id):
                    summary.ended = time
                    summary.reason = "completed" if type(event) is ev.PromptJoined else "aborted"
        if self.run and isinstance(event, ev.PromptJoined):
            self.run.answered = False
        elif self.run:
            self.run.wakes += 1


def _trim(participants: dict[str, Participant], keep: str) -> None:
    if len(participants) > REMEMBERED:
        del participants[next(client for client in participants if client != keep)]
