"""The folds of the sessions that this hub may write to.

A session is in memory, and its lock is held, only while it has work or events on their way to
the log. Its fold includes those events, so that each decision sees every earlier one.
"""

import contextlib
from collections import deque
from collections.abc import Callable, Container

from clined.core.errors import ClinedError, SessionLockedError, SessionNotFoundError
from clined.core.events import Event
from clined.core.events.session import SessionCreated
from clined.core.ids import checked_session_id, now_ms
from clined.core.session import Session
from clined.host.logs import log as logger
from clined.hub.recorder import Recorder
from clined.store.log import Draft, Log

Observer = Callable[[Session, Event], None]


class Sessions:
    def __init__(self, log: Log, recorder: Recorder, *, local: bool) -> None:
        self.live: dict[str, Session] = {}
        # Observers hear of each lasting event before it commits, and what they record commits
        # with it. They are not called inside one another.
        self.observers: list[Observer] = []
        self.on_open: list[Callable[[Session], None]] = []
        self._log = log
        self._recorder = recorder
        self._local = local
        self._foreign: set[str] = set()
        self._unobserved: deque[tuple[Session, Event]] = deque()

    def peek(self, session_id: str) -> Session:
        """A session, to read only. Another process may be writing to it."""
        return _existing(self.live.get(session_id) or self._log.session(session_id))

    def open(self, session_id: str) -> Session:
        """A session, to write to. Open it again after an `await`: it may have been let go."""
        return _existing(self._claim(session_id))

    def exists(self, session_id: str) -> bool:
        return self._claim(checked_session_id(session_id)).exists

    def create(self, session_id: str, event: SessionCreated) -> Session:
        """Under an id that exists, this keeps the session as it is."""
        if not self.exists(session_id):
            self.record(session_id, event)
        return self.live[session_id]

    def record(
        self, session_id: str, *events: Event, epoch: int | None = None, frame: int | None = None
    ) -> None:
        session, now = self._claim(session_id), now_ms()
        observing = bool(self._unobserved)
        for event in events:
            if not event.transient:
                if not session.accepts(event):
                    continue
                session.apply(event, now)
                self._unobserved.append((session, event))
            self._recorder.append(Draft(session_id, event, now, epoch, frame))
        while self._unobserved and not observing:
            for observer in self.observers:
                try:
                    observer(*self._unobserved[0])
                except Exception:
                    logger.exception("an observer failed", session_id=session_id)
            self._unobserved.popleft()

    def let_go(self, session_id: str) -> None:
        """Forget a session and free its lock, if nothing needs it."""
        session = self.live.get(session_id)
        if session and not (session.busy or session.spoke or self._recorder.holds(session_id)):
            del self.live[session_id]
            self._log.locks.release(session_id)

    def reclaim(self, followed: Container[str | None]) -> None:
        """Open followed sessions that another process had, to learn if it died in mid-run."""
        awaited, self._foreign = self._foreign, set()
        for session_id in awaited:
            if session_id in followed:
                with contextlib.suppress(ClinedError):
                    self._claim(session_id)

    def _claim(self, session_id: str) -> Session:
        if session := self.live.get(session_id):
            return session
        locks = self._log.locks
        if not locks.claim(session_id):
            self._foreign.add(session_id)
            raise _locked(session_id, "is open in another clined process")
        try:
            session = self._log.session(session_id)
            run = session.run
            if self._local and run and not run.local and run.needs_spoke(now_ms()):
                raise _locked(session_id, "has a run that the hub will resume")
        except BaseException:
            locks.release(session_id)
            raise
        self.live[session_id] = session
        for opened in self.on_open:
            opened(session)
        return session


def _existing(session: Session) -> Session:
    if not session.exists:
        raise SessionNotFoundError(
            f"there is no session {session.id[:120]!r}: `clined history` lists them"
        )
    return session


def _locked(session_id: str, why: str) -> SessionLockedError:
    return SessionLockedError(
        f"session {session_id} {why}: wait for it to end, or use --backend hub"
    )
