"""Follows one session: its history, then the live stream, until its work is done."""

from msgspec import structs

from clined.core.endings import WITHDRAWN
from clined.core.errors import SessionNotFoundError
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.events.session import PromptAccepted, PromptJoined, PromptWithdrawn, SessionErased
from clined.sdk.client import Client


class Watch:
    """Call `next` until `done`. It takes the client's events, so a client has one at a time."""

    def __init__(self, client: Client, session_id: str) -> None:
        self.client = client
        self.session_id = session_id
        self.requests: dict[str, ev.ApprovalRequested] = {}  # those still open
        self.ended: ev.RunEnded | None = None
        self.done = False
        self.observing = False  # it may not answer requests

    @property
    def live(self) -> bool:
        """Whether the history is behind, so that `requests` can be acted on."""
        return True

    def next(self, timeout: float | None = None) -> Record | None:
        """None if `timeout` passes, or if the event is not one to show."""
        if (record := self.client.next_record(timeout)) is None:
            return None
        match event := record.event:
            case ev.ApprovalRequested():
                if not record.sequence and event.approval_id in self.requests:
                    return None
                self.requests[event.approval_id] = event
            case ev.ApprovalResolved():
                self.requests.pop(event.approval_id, None)
            case SessionErased():
                raise SessionNotFoundError(f"session {self.session_id} was deleted")
        return record if self._advance(record) else None

    def _advance(self, record: Record) -> bool:
        raise NotImplementedError


class SessionWatch(Watch):
    """Everything after `since`, until the session has no run open or waiting."""

    def __init__(
        self, client: Client, session_id: str, since: int | None, *, follow: bool = True
    ) -> None:
        """Without `since`, it begins at the present or, if nothing runs, at the last run's end."""
        super().__init__(client, session_id)
        self._follow = follow
        last_end = self._look()
        if since is None:
            since = last_end - 1 if last_end and not self._busy else self._head
        self._position = min(since, self._head)
        client.subscribe(session_id, self._position)
        self.done = self.live and not self._busy

    @property
    def live(self) -> bool:
        return self._position >= self._head

    def _look(self) -> int:
        reply = self.client.call("session.attach", sessionId=self.session_id)
        self.session = reply["session"]
        self.observing = reply["role"] == "observer"
        self._busy = self._follow and reply["busy"]
        self._head = int(reply["head"])
        return int(reply["lastEnd"])

    def _advance(self, record: Record) -> bool:
        self._position = max(self._position, record.sequence)
        if isinstance(record.event, ev.RunEnded):
            self.ended = record.event
            if self.live and self._busy:
                self._look()
        self.done = self.live and not self._busy
        return True


class RunWatch(Watch):
    """One prompt's run, or the run that it joins."""

    def __init__(self, client: Client, session_id: str, run_id: str, since: int) -> None:
        super().__init__(client, session_id)
        self.run_id = run_id
        self._begun = False
        client.subscribe(session_id, since)

    def next(self, timeout: float | None = None) -> Record | None:
        """A prompt that is withdrawn is shown as a run that was aborted before its first turn."""
        record = super().next(timeout)
        if record and self.done and not self.ended:
            self.ended = ev.RunEnded(self.run_id, "aborted", WITHDRAWN)
            return structs.replace(record, event=self.ended)
        return record

    def _advance(self, record: Record) -> bool:
        event = record.event
        mine = getattr(event, "run_id", None) == self.run_id
        self._begun = self._begun or (mine and isinstance(event, ev.RunStarted | PromptJoined))
        if self._begun and isinstance(event, ev.RunEnded):
            self.ended, self.done = event, True
        elif mine and isinstance(event, PromptWithdrawn):
            self.done = True
        return (
            self._begun
            or (mine and isinstance(event, PromptAccepted | PromptWithdrawn))
            or isinstance(event, ev.ApprovalRequested)
        )
