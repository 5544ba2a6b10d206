"""`schedule.*`. A connection that registered with a workspace sees only that one's schedules."""

import itertools
import os
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, field, structs

from clined.core import schedule as fold
from clined.core import triggers
from clined.core.errors import MissingKeyError, ScheduleError, UsageError
from clined.core.events.schedule import Execution, Schedule, Status
from clined.core.events.session import PromptAccepted
from clined.core.ids import iso, new_id, now_ms
from clined.core.messages import Json
from clined.core.spec import Secrets
from clined.host import trust
from clined.host.resolve import resolve_secrets
from clined.host.schedules import amended, no_stored_key
from clined.hub.access import Need
from clined.hub.commands import Call, command
from clined.hub.schedules.book import Book
from clined.hub.schedules.scheduler import Scheduler
from clined.protocol import schedules as wire
from clined.protocol.frames import Payload
from clined.store import schedules as store


class Request(Payload):
    schedule_id: str | None = None
    all_workspaces: bool = False


class Listing(Request):
    limit: Annotated[int, Meta(ge=0, le=1_000_000)] = 100
    enabled: bool | None = None
    tags: list[str] | None = None
    status: Status | None = None
    execution_id: str | None = None


class Change(Request):
    environment: dict[str, str] | None = None
    check_ready: bool = False  # refuse one that could not run now
    # A client that may send `schedule.create` again names the schedule itself.
    new_id: Annotated[str, Meta(pattern=r"^sched_[a-z0-9-]{8,40}\Z")] | None = None


class Trigger(Request):
    wait: bool | Literal["start"] = True
    execution_id: Annotated[str, Meta(pattern=r"^crun_[a-z0-9-]{8,40}\Z")] = field(
        default_factory=lambda: new_id("crun")
    )


class Emission(Request, kw_only=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    payload: Any = None
    dedupe_key: str | None = None
    event_id: str = field(default_factory=lambda: new_id("event"))
    delivery: Literal["queue", "steer"] = "queue"


class Scope:
    """The schedules that one command may see."""

    def __init__(self, call: Call, request: Request, fields: Json) -> None:
        self.call, self.hub, self.fields = call, call.hub, fields
        self.book = call.hub.service(Book)
        self._named = request.schedule_id or ""
        context = (call.peer.registration or {}).get("workspaceContext")
        root = context.get("workspaceRoot") if isinstance(context, dict) else None
        self.root = root if isinstance(root, str) and not request.all_workspaces else None

    def all(self) -> list[Schedule]:
        found = list(self.book.schedules.values())
        if not self.root:
            return found
        roots = (self.root, os.path.realpath(self.root))
        return [schedule for schedule in found if schedule.spec.workspace in roots]

    def named(self) -> Schedule:
        return self.book.find(self._named, self.all())

    def stored(self) -> Schedule:
        if (schedule := self.named()).file:
            raise ScheduleError(f"{schedule.name} is a spec file: edit or remove {schedule.file}")
        return schedule

    def record(self, schedule: Schedule) -> Json:
        progress = self.book.progress(schedule.schedule_id)
        return wire.record(schedule, self.book.due(schedule), progress)


R = TypeVar("R", bound=Request)
Handler = Callable[[Scope, R], Awaitable[Json]]


def scheduled(name: str, need: Need, shape: type[R]) -> Callable[[Handler[R]], Handler[R]]:
    """Like `command`. Cline's clients know one code for all that is wrong with such a request."""

    def register(handler: Handler[R]) -> Handler[R]:
        @command(f"schedule.{name}", need=need, payload=Json)
        async def answer(call: Call, fields: Json) -> Json:
            try:
                request = msgspec.convert(fields, shape)
                await call.hub.service(Book).refresh(asked=True)
                return await handler(Scope(call, request, fields), request)
            except (UsageError, msgspec.ValidationError) as error:
                raise ScheduleError(str(error)) from None

        return handler

    return register


@scheduled("create", "write", Change)
async def create(scope: Scope, change: Change) -> Json:
    if sent_before := scope.book.schedules.get(change.new_id or ""):
        return {"schedule": scope.record(sent_before)}
    fields = scope.fields | ({"workspaceRoot": scope.root} if scope.root else {})
    return _save(scope, Schedule(schedule_id=change.new_id or new_id("sched")), fields, change)


@scheduled("update", "write", Change)
async def update(scope: Scope, change: Change) -> Json:
    fields = {k: v for k, v in scope.fields.items() if not (scope.root and k == "workspaceRoot")}
    return _save(scope, scope.stored(), fields, change)


@scheduled("enable", "write", Change)
async def enable(scope: Scope, change: Change) -> Json:
    return _save(scope, scope.named(), {"enabled": True}, change)


@scheduled("disable", "write", Request)
async def disable(scope: Scope, _: Request) -> Json:
    paused = scope.book.save(structs.replace(scope.named(), enabled=False))
    return {"schedule": scope.record(paused)}


def _save(scope: Scope, old: Schedule, fields: Json, change: Change) -> Json:
    hub, now = scope.hub, now_ms()
    new = amended(hub.paths, old, fields, change.environment, now)
    at = new.run_at
    if new.enabled and at is not None and at != old.run_at and at < now - fold.ON_TIME_MS:
        raise ScheduleError(f"{iso(at)} has passed: give a time in the future")
    if new.enabled and change.check_ready:
        trust.admit(hub.paths, new.spec)
        if not hub.local:
            hub.launcher.check(new.spec)
        try:
            resolve_secrets(hub.paths, new.spec, Secrets())
        except MissingKeyError:
            raise ScheduleError(no_stored_key(new.spec)) from None
    return {"schedule": scope.record(scope.book.save(new))}


@scheduled("delete", "write", Request)
async def delete(scope: Scope, _: Request) -> Json:
    scope.book.delete(schedule_id := scope.stored().schedule_id)
    return {"deleted": True, "scheduleId": schedule_id}


@scheduled("get", "read", Request)
async def get(scope: Scope, _: Request) -> Json:
    return {"schedule": scope.record(scope.named())}


@scheduled("list", "read", Listing)
async def list_schedules(scope: Scope, listing: Listing) -> Json:
    found = [
        schedule
        for schedule in scope.all()
        if listing.enabled in (None, schedule.enabled)
        and set(listing.tags or ()) <= {*schedule.tags}
    ]
    errors = [] if scope.root else sorted(scope.book.files.errors.items())
    return {
        "schedules": [scope.record(schedule) for schedule in found[: listing.limit]],
        "total": len(found),
        "specErrors": [{"file": file, "error": error} for file, error in errors],
    }


@scheduled("upcoming", "read", Listing)
async def upcoming(scope: Scope, listing: Listing) -> Json:
    slots = sorted(
        (due, schedule.schedule_id, schedule.name)
        for schedule in scope.all()
        if (due := scope.book.due(schedule))
    )
    runs = [{"scheduleId": key, "name": name, "nextRunAt": iso(due)} for due, key, name in slots]
    return {"runs": runs[: listing.limit]}


@scheduled("active", "read", Request)
async def active(scope: Scope, _: Request) -> Json:
    found = []
    for schedule in scope.all():
        for execution in fold.having(scope.book.progress(schedule.schedule_id), "running"):
            shape = msgspec.to_builtins(execution) | {"name": schedule.name}
            shape["startedAt"] = iso(execution.started_at or 0)
            session = scope.hub.sessions.live.get(execution.session_id or "")
            if deadline := session and session.run and session.run.deadline:
                shape["timeoutAt"] = iso(deadline)
            found.append(shape)
    return {"executions": found}


@scheduled("stats", "read", Request)
async def stats(scope: Scope, _: Request) -> Json:
    return {"stats": wire.stats(scope.book.progress(scope.named().schedule_id))}


@scheduled("list_executions", "read", Listing)
async def list_executions(scope: Scope, listing: Listing) -> Json:
    schedules = [scope.named()] if listing.schedule_id else scope.all()
    return {"executions": await _history(scope, schedules, listing)}


async def _history(scope: Scope, schedules: list[Schedule], listing: Listing) -> list[Execution]:
    def wanted(execution: Execution) -> bool:
        named = listing.execution_id in (None, execution.execution_id)
        return named and listing.status in (None, execution.status)

    names, limit = [s.schedule_id for s in schedules], 1 if listing.execution_id else listing.limit
    if not scope.hub.recorder.trouble:
        await scope.hub.recorder.settled()
    found = await scope.hub.projector.query(
        lambda p: list(itertools.islice(filter(wanted, store.executions(p.log, names)), limit))
    )
    return sorted(found, key=lambda execution: -execution.triggered_at)


@scheduled("trigger", "write", Trigger)
async def trigger(scope: Scope, request: Trigger) -> Json:
    scheduler, schedule, key = scope.hub.service(Scheduler), scope.named(), request.execution_id
    scope.hub.check_admitting()
    scheduler.trigger(schedule, key)
    still_open = scope.book.progress(schedule.schedule_id).open
    while execution := still_open.get(key):
        if not request.wait or (request.wait == "start" and execution.status == "running"):
            return {"execution": execution}
        await scheduler.next_change(key)
    [execution] = await _history(scope, [schedule], Listing(execution_id=key))
    return {"execution": execution}


@scheduled("emit", "write", Emission)
async def emit(scope: Scope, emission: Emission) -> Json:
    """Starts the schedules that match or, with a `sessionId`, goes into that session."""
    hub = scope.hub
    hub.check_admitting()
    occurrence = triggers.Occurrence(
        emission.name, emission.payload, emission.event_id, emission.dedupe_key
    )
    text = occurrence.as_data()
    if scope.call.named_session:
        session = hub.sessions.open(scope.call.session_id)
        key = triggers.fingerprint(emission.name, emission.dedupe_key or emission.event_id)
        prompt = PromptAccepted(
            f"run_{key}", text, delivery=emission.delivery, client_id=scope.call.client_id
        )
        if not (duplicate := prompt.run_id in session.runs):
            hub.runs.accept(session, prompt, hub.runs.check(session, prompt, Secrets()))
        return {"sessionId": session.id, "runId": prompt.run_id, "duplicate": duplicate}
    scheduler, matched = hub.service(Scheduler), []
    for schedule in scope.all():
        if triggers.matches(schedule, occurrence):
            result = scheduler.offer(schedule, occurrence)
            outcome = (
                {"outcome": result}
                if isinstance(result, str)
                else {"outcome": "queued", "executionId": result.execution_id}
            )
            matched.append({"scheduleId": schedule.schedule_id, "name": schedule.name} | outcome)
    return {"matched": matched}
