"""The thread that reads a `ClineCore`'s events: it tells listeners, and wakes who waits for a run.

Each event is handled once and in order, and a run's result comes after all of its events.
"""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future

from clined.core.endings import WITHDRAWN
from clined.core.errors import ClinedError, SessionNotFoundError, UsageError
from clined.core.events import Record
from clined.core.events.run import ApprovalRequested, ApprovalResolved, RunEnded
from clined.core.events.session import PromptJoined, PromptWithdrawn, SessionErased
from clined.protocol.frames import MAX_SUBSCRIPTIONS
from clined.sdk.callbacks import Listeners
from clined.sdk.client import Client
from clined.sdk.results import RunResult


class Follower:
    def __init__(
        self,
        client: Client,
        listeners: Listeners,
        on_request: Callable[[str, ApprovalRequested], None],
    ) -> None:
        self._client = client
        self._listeners = listeners
        self._on_request = on_request
        self._seen: dict[str, int] = {}  # the followed sessions, each with its last sequence
        self._requests: set[str] = set()
        self._waiting: dict[tuple[str, str], Future[RunResult]] = {}
        self._joined: set[tuple[str, str]] = set()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def follow(self, session_id: str) -> None:
        """From now on. Once this returns, no later event is missed."""
        if session_id not in self._seen:
            if len(self._seen) >= MAX_SUBSCRIPTIONS:
                raise UsageError(f"{len(self._seen)} sessions are open: stop() those that are done")
            self._client.subscribe(session_id)
            self._seen.setdefault(session_id, 0)
        self._keep_reading()

    def forget(self, session_id: str) -> None:
        if self._seen.pop(session_id, None) is not None:
            self._client.unsubscribe(session_id)

    def expect(self, session_id: str, run_id: str) -> Future[RunResult]:
        if threading.current_thread() is self._thread:
            raise UsageError("a listener cannot wait for a run: use enqueue()")
        outcome = self._waiting[session_id, run_id] = Future()
        self._keep_reading()
        return outcome

    def abandon(self, session_id: str, run_id: str) -> None:
        self._waiting.pop((session_id, run_id), None)

    def _keep_reading(self) -> None:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._read, name="clined", daemon=True)
                self._thread.start()

    def _read(self) -> None:
        try:
            for record in self._client.records():
                self._take(record)
        except Exception as error:
            with self._lock:
                self._thread = None
                for key in list(self._waiting):
                    self._settle(key, error)

    def _take(self, record: Record) -> None:
        session_id, event = record.stream, record.event
        if 0 < record.sequence <= self._seen.get(session_id, 0):
            return  # another thread reconnected while this event was on its way here
        if session_id in self._seen and record.sequence:
            self._seen[session_id] = record.sequence
        if isinstance(event, ApprovalRequested) and event.approval_id in self._requests:
            return
        self._listeners.tell(record)
        match event:
            case ApprovalRequested():
                self._requests.add(event.approval_id)
                self._on_request(session_id, event)
            case ApprovalResolved():
                self._requests.discard(event.approval_id)
            case PromptJoined():
                self._joined.add((session_id, event.run_id))
            case PromptWithdrawn():
                dropped = RunResult(event.run_id, WITHDRAWN, "aborted")
                self._settle((session_id, event.run_id), dropped)
            case RunEnded():
                joined = {key for key in self._joined if key[0] == session_id}
                self._joined -= joined
                for key in {(session_id, event.run_id), *joined}:
                    self._settle(key, RunResult.of(event))
            case SessionErased():
                for key in [key for key in list(self._waiting) if key[0] == session_id]:
                    self._settle(key, SessionNotFoundError(f"session {session_id} was deleted"))
                with contextlib.suppress(ClinedError):
                    self.forget(session_id)

    def _settle(self, key: tuple[str, str], outcome: RunResult | Exception) -> None:
        if waiter := self._waiting.pop(key, None):
            if isinstance(outcome, Exception):
                waiter.set_exception(outcome)
            else:
                waiter.set_result(outcome)
