"""Where an agent's events go."""

import threading
from collections.abc import Callable

from clined.core.capabilities import Answer, Request
from clined.core.events import Event
from clined.core.events.run import Ending
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.core.run import Run
from clined.core.transcript import Transcript


class Cancelled(BaseException):
    """Unwinds an agent whose run was ended from outside. No tool may swallow it."""


class Journal:
    """An agent's view of its session. Each event is folded in as soon as it is recorded.

    This class keeps the events in memory only; a spoke's subclass also sends them to the hub.
    Any thread may record.
    """

    def __init__(self, session_id: str) -> None:
        self.transcript = Transcript(session_id)
        self.session = self.transcript.session
        self.changed = threading.Condition()
        self.cancelled = False
        self.ending: Ending | None = None  # why, if the hub ended the run
        self._staged: list[Event] = []

    @property
    def run(self) -> Run:
        if self.session.run is None:
            raise Cancelled
        return self.session.run

    def stage(self, *events: Event) -> None:
        """Fold `events` in, and let them travel with the next that is recorded."""
        with self.changed:
            if self.cancelled:
                raise Cancelled
            for event in events:
                self.transcript.apply(event, now_ms())
            self._staged += events

    def record(self, *events: Event) -> None:
        """Write `events` and all that is staged, as one. A barrier waits until it is on disk."""
        with self.changed:
            self.stage(*events)
            batch, self._staged = self._staged, []
            if batch:
                self._write(batch)

    def wait(self, done: Callable[[], object], timeout: float | None = None) -> bool:
        """Block until others' events make `done` true."""
        with self.changed:
            result = self.changed.wait_for(lambda: self.cancelled or done(), timeout)
            if self.cancelled:
                raise Cancelled
            return bool(result)

    def ask(self, request: Request, on_progress: Callable[[Json], None]) -> Answer:
        """Put a request to one of the session's clients, and block until it is settled."""
        return Answer("absent")

    def cancel(self) -> None:
        with self.changed:
            self.cancelled = True
            self.changed.notify_all()

    def _write(self, events: list[Event]) -> None:
        """Called with `changed` held."""
