"""Admits prompts, starts a session's runs one after another, and keeps their deadlines."""

import asyncio
from typing import TYPE_CHECKING

from msgspec import structs

from clined.core.errors import BusyError, InvalidInputError, QueueFullError
from clined.core.events import Event, Record
from clined.core.events import run as ev
from clined.core.events.session import (
    PromptAccepted,
    PromptJoined,
    PromptWithdrawn,
    SessionErased,
)
from clined.core.ids import now_ms
from clined.core.masking import without_key
from clined.core.session import Session
from clined.core.spec import RunSpec, Secrets
from clined.host import trust
from clined.host.logs import log
from clined.host.resolve import resolve_secrets

if TYPE_CHECKING:
    from clined.hub.hub import Hub

MAX_QUEUED = 32
MAX_PROMPT_CHARS = 8_000_000


class Runs:
    def __init__(self, hub: "Hub") -> None:
        self._hub = hub
        self.barred: set[str] = set()  # sessions whose files are being put back
        self._ends: dict[tuple[str, str], asyncio.Future[Record]] = {}
        self._timers: dict[str, tuple[int, asyncio.TimerHandle]] = {}

    def check(self, session: Session, prompt: PromptAccepted, given: Secrets) -> Secrets:
        """Refuse a prompt that cannot run, or return the secrets that it would run with."""
        self._hub.check_admitting()
        if session.id in self.barred:
            raise BusyError(f"session {session.id} is being undone: send the prompt again")
        if not prompt.text.strip() and not prompt.images:
            raise InvalidInputError("the prompt is empty")
        if len(prompt.text) > MAX_PROMPT_CHARS:
            raise InvalidInputError(
                f"the prompt is over {MAX_PROMPT_CHARS:,} characters: shorten it"
            )
        if len(session.queue) >= MAX_QUEUED:
            raise QueueFullError(f"session {session.id} has {MAX_QUEUED} prompts waiting already")
        spec = prompt.spec or session.spec
        self._hub.launcher.check(spec)
        if prompt.delivery == "steer" and session.run and not given.api_key:
            # It joins a run that has a key. If it comes too late for that, it looks again.
            return given
        trust.admit(self._hub.paths, spec)
        return self._resolved(session, spec, given)

    def accept(
        self, session: Session, prompt: PromptAccepted, secrets: Secrets | None = None
    ) -> None:
        """Queue a prompt. Without `secrets` it runs with the session's, or the settings'."""
        if secrets:
            self._hub.vault.put(session.id, prompt.run_id, secrets)
            prompt = structs.replace(prompt, text=without_key(prompt.text, secrets))
            if prompt.delivery == "steer" and session.run:
                prompt = structs.replace(
                    prompt, text=self.cleaned(session, session.run.id, prompt.text)
                )
        if prompt.spec == session.spec:
            prompt = structs.replace(prompt, spec=None)
        self._hub.sessions.record(session.id, prompt)

    def cleaned(self, session: Session, run_id: str, text: str) -> str:
        """`text` as it may be added to a run that has been accepted."""
        return without_key(text, self._hub.vault.get(session.id, run_id) or Secrets())

    def secrets_for(self, session: Session, run_id: str, spec: RunSpec) -> Secrets:
        kept = self._hub.vault.get(session.id, run_id)
        return kept if kept and kept.api_key else self._resolved(session, spec, kept or Secrets())

    def _resolved(self, session: Session, spec: RunSpec, given: Secrets) -> Secrets:
        shared = self._hub.vault.get(session.id) or Secrets()
        if (spec.provider, spec.base_url) != (session.spec.provider, session.spec.base_url):
            shared = Secrets(environment=shared.environment)  # its key is for another service
        environment = shared.environment if given.environment is None else given.environment
        key, headers = given.api_key or shared.api_key, shared.headers | given.headers
        merged = structs.replace(given, api_key=key, headers=headers, environment=environment)
        return resolve_secrets(self._hub.paths, spec, merged)

    def outcome(self, session_id: str, run_id: str) -> asyncio.Future[Record]:
        """The committed event that ends an open or queued run, or takes its prompt away."""
        return self._ends.setdefault(
            (session_id, run_id), asyncio.get_running_loop().create_future()
        )

    async def abort(
        self, session_id: str, why: str, *, run_id: str | None = None, queue: bool = False
    ) -> bool:
        """End the open run, or only `run_id`; with `queue`, also drop the prompts that wait."""
        session = self._hub.sessions.open(session_id)
        dropped = [
            PromptWithdrawn(waiting) for waiting in session.queue if queue or waiting == run_id
        ]
        self._hub.sessions.record(session_id, *dropped)
        if session.run is None or run_id not in (None, session.run.id):
            return bool(dropped)
        await asyncio.shield(self._hub.supervisor.end_run(session, ev.Ending("aborted", why)))
        return True

    def observe(self, session: Session, event: Event | None = None) -> None:
        if session.run is None and session.queue:
            self._hub.sessions.record(
                session.id, ev.RunStarted(next(iter(session.queue)), self._hub.local)
            )
        self._set_timer(session)

    def committed(self, records: list[Record]) -> None:
        for record in records:
            event = record.event
            if isinstance(event, ev.RunEnded | PromptJoined | PromptWithdrawn):
                self._hub.vault.discard(record.stream, event.run_id)
                if waiter := self._ends.pop((record.stream, event.run_id), None):
                    waiter.set_result(record)
            elif isinstance(event, SessionErased):
                self._hub.vault.discard(record.stream)
            if isinstance(event, ev.RunStarted | ev.RunEnded):
                self._hub.loop.call_later(0.05, _announce, record.stream, event)

    def tick(self) -> None:
        """Timers do not run while the machine is suspended, and deadlines do."""
        now = now_ms()
        for session_id in [name for name, (due, _) in self._timers.items() if due <= now]:
            self._due(session_id)

    def _set_timer(self, session: Session) -> None:
        run = session.run
        wait = run.wait.until if run and run.wait and run.waiting(now_ms()) else None
        due = min(filter(None, (run.deadline if run else None, wait)), default=None)
        old = self._timers.get(session.id)
        if old and old[0] != due:
            self._timers.pop(session.id)[1].cancel()
        if due and session.id not in self._timers:
            delay = (due - now_ms() + 1) / 1000
            self._timers[session.id] = due, self._hub.loop.call_later(delay, self._due, session.id)

    def _due(self, session_id: str) -> None:
        self._timers.pop(session_id)[1].cancel()
        session = self._hub.sessions.live[session_id]
        if (run := session.run) and run.deadline and run.deadline <= now_ms():
            text = f"Stopped at the time limit of {run.spec.timeout:g} s (--timeout)."
            self._hub.supervisor.end_run(session, ev.Ending("timeout", text))
        else:
            self._hub.supervisor.reconcile(session)
            self._set_timer(session)


def _announce(session_id: str, event: ev.RunStarted | ev.RunEnded) -> None:
    """Called a moment late, so that no client waits for the hub's own log."""
    if isinstance(event, ev.RunStarted):
        log.info("run started", session_id=session_id, run_id=event.run_id)
    else:
        totals = {"reason": event.reason, "turns": event.turns, "cost": event.usage.cost}
        log.info("run ended", session_id=session_id, run_id=event.run_id, **totals)
