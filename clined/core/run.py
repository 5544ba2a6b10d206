"""The fold of one open run: all that is needed to carry it on in any process."""

import zlib
from typing import Literal

import msgspec
from msgspec import Struct

from clined.core.events import Event
from clined.core.events import run as ev
from clined.core.messages import ToolUse, Usage, text_of
from clined.core.spec import RunSpec


class Call(Struct):
    """A tool call of the current turn that has no result yet."""

    use: ToolUse
    state: Literal["new", "started", "delegated"] = "new"
    request: ev.ApprovalRequested | None = None
    verdict: ev.ApprovalResolved | None = None
    detached: bool = False


class Run(Struct, kw_only=True):
    id: str
    spec: RunSpec
    started: int
    local: bool = False

    begun: bool = False  # the model has been asked, whether or not it replied
    turns: int = 0
    # "streaming" while the model answers, "acting" while its calls are carried out.
    phase: Literal["between", "streaming", "acting"] = "between"
    calls: dict[str, Call] = {}
    call_count: int = 0
    reports: list[tuple[ToolUse, ev.ToolFinished]] = []  # of this turn's delegated calls
    text: str = ""
    answered: bool = False  # the model has had the last word
    ending: ev.Ending | None = None
    limit: ev.RunLimited | None = None
    holds: dict[str, ev.HoldTaken] = {}
    news: list[str] = []  # from released holds, until it is added as a note

    usage: Usage = Usage()
    child_usage: Usage = Usage()
    denials: list[ev.Denial] = []
    mistakes: int = 0  # rejected calls and cut-off replies in a row
    repeats: int = 0  # turns in a row with the same calls and results
    fingerprint: int = 0
    last_fingerprint: int = 0
    attempts: int = 0  # failed model calls in a row
    retry_at: int | None = None
    deaths: int = 0  # spokes lost since the last progress

    # A wake may cross `RunWaited` on the link, so a wait names the count it saw and is over
    # as soon as the count differs, in whichever order the two were logged.
    wakes: int = 0
    wait: ev.RunWaited | None = None

    @property
    def deadline(self) -> int | None:
        return self.started + int(self.spec.timeout * 1000) if self.spec.timeout else None

    @property
    def cost(self) -> float:
        return self.usage.cost + self.child_usage.cost

    @property
    def approvals(self) -> list[ev.ApprovalRequested]:
        return [c.request for c in self.calls.values() if c.request and not c.verdict]

    def waiting(self, now: int) -> bool:
        wait = self.wait
        return wait is not None and wait.wakes == self.wakes and now < (wait.until or now + 1)

    def needs_spoke(self, now: int) -> bool:
        return not self.waiting(now) or any(hold.in_spoke for hold in self.holds.values())

    def apply(self, event: Event) -> None:
        match event:
            case ev.TurnStarted():
                self.phase, self.retry_at, self.wait = "streaming", None, None
                self.begun = True
            case ev.ModelReplied():
                self._replied(event)
            case ev.ToolStarted() if call := self.calls.get(event.call_id):
                call.state = "delegated" if event.delegated else "started"
                call.use = ToolUse(event.call_id, event.name, event.input)  # a review may alter it
            case ev.ToolFinished():
                self._finished(event)
            case ev.CallDetached() if call := self.calls.get(event.call_id):
                call.detached = True
            case ev.MistakesForgiven():
                self.mistakes = 0
            case ev.TurnEnded():
                self.reports = []
                same = event.calls and self.fingerprint == self.last_fingerprint
                self.repeats = self.repeats + 1 if same else 1
                self.phase, self.last_fingerprint = "between", self.fingerprint
            case ev.TurnFailed():
                self.phase, self.retry_at = "between", event.retry_at
                self.attempts += event.retry_at is not None
            case ev.ApprovalRequested(asker=None) if call := self.calls.get(event.call_id):
                call.request, call.verdict = event, None
            case ev.ApprovalResolved(relayed=False):
                self.wakes += 1
                for call in self.calls.values():
                    if call.request and call.request.approval_id == event.approval_id:
                        call.verdict = event
            case ev.RunWaited():
                self.wait = event
            case ev.RunLimited():
                self.limit = event
            case ev.HoldTaken():
                self.holds[event.hold_id] = event
            case ev.HoldReleased():
                if self.holds.pop(event.hold_id, None) and event.news:
                    self.news.append(event.news)
                self.wakes += 1
            case ev.NoteAdded():
                self.answered = False
                if event.text in self.news:
                    self.news.remove(event.text)
            case ev.UsageCharged(child_id=None):
                self.usage += event.usage
            case ev.UsageCharged():
                self.child_usage += event.usage
            case ev.SpokeAttached():
                self.local = event.process is None
            case ev.SpokeDetached(cause="lost"):
                self.deaths += 1

    def _replied(self, reply: ev.ModelReplied) -> None:
        uses = [block for block in reply.blocks if isinstance(block, ToolUse)]
        self.calls = {use.id: Call(use) for use in uses}
        self.call_count = len(uses)
        self.turns += 1
        self.phase, self.attempts, self.deaths, self.fingerprint = "acting", 0, 0, 0
        self.text = text_of(reply.blocks) or self.text
        self.answered = not uses and not reply.cut_short
        self.mistakes += reply.cut_short
        self.usage += reply.usage

    def _finished(self, result: ev.ToolFinished) -> None:
        self.wakes += 1
        if (call := self.calls.pop(result.call_id, None)) is None:
            return
        if call.state == "delegated":
            self.reports.append((call.use, result))
        self.mistakes = self.mistakes + 1 if result.rejected else 0
        self.ending = self.ending or result.ending
        if result.denied:
            self.denials.append(ev.Denial(result.name, result.call_id, result.error or ""))
        # A sum, because results of one turn may be logged in any order.
        exchange = (result.name, call.use.input, result.output, result.error)
        self.fingerprint += zlib.crc32(msgspec.json.encode(exchange))
