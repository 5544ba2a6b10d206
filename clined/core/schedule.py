"""The fold of a schedule's executions, and what a slot, a request or an event leads to.

A slot is taken by the event that queues or skips it, and only later slots are ever due. That
event is on the schedule's stream, so it outlasts the execution's session.
"""

from msgspec import structs

from clined.core import cron
from clined.core.errors import QueueFullError, ScheduleError
from clined.core.events import schedule as ev
from clined.core.events.schedule import Execution, Progress, Schedule
from clined.core.ids import iso, new_id
from clined.core.session import Session

MAX_WAITING = 100
MAX_KEYS = 500
RESEND_MS = 5 * 60_000  # for how long a client may send a request again
ON_TIME_MS = 60_000  # a slot that is this late needs no catching up

ExecutionEvent = ev.ExecutionQueued | ev.ExecutionStarted | ev.ExecutionEnded


def check(schedule: Schedule, now: int) -> None:
    for field in ("name", "prompt"):
        if not getattr(schedule, field).strip():
            raise ScheduleError(f"the schedule's {field} is empty: give it one")
    causes = (schedule.cron_pattern, schedule.run_at, schedule.event)
    if sum(cause is not None for cause in causes) != 1:
        raise ScheduleError("say when it runs, with exactly one of --cron, --at and --on-event")
    cron.zone_named(schedule.timezone)
    if schedule.cron_pattern is not None:
        cron.check_pattern(schedule.cron_pattern, now)


def apply(progress: Progress, event: ExecutionEvent) -> None:
    execution = event.execution
    progress.slot = max(progress.slot, execution.slot or 0)
    progress.open[execution.execution_id] = execution
    match event:
        case ev.ExecutionQueued():
            progress.last_triggered = now = execution.triggered_at
            current = [item for item in (progress.seen | event.keys).items() if item[1] > now]
            progress.seen = dict(current[-MAX_KEYS:])
        case ev.ExecutionStarted():
            progress.last_started = execution.started_at
        case ev.ExecutionEnded():
            del progress.open[execution.execution_id]
            if execution.status != "skipped":
                _count(progress, execution)


def _count(progress: Progress, execution: Execution) -> None:
    progress.runs += 1
    progress.last_ended = execution
    if execution.started_at and execution.ended_at:
        progress.duration_ms += max(execution.ended_at - execution.started_at, 0)
    if execution.status == "success":
        progress.successes += 1
        progress.failures_in_a_row = 0
    elif execution.status == "failed":
        progress.last_failure = execution
        progress.failures_in_a_row += 1


def having(progress: Progress, status: ev.Status) -> list[Execution]:
    return [execution for execution in progress.open.values() if execution.status == status]


def due(schedule: Schedule, progress: Progress, restored: int) -> int | None:
    """The first slot that has not been dealt with. A restore voids all before it."""
    after = max(schedule.since, progress.slot, restored)
    return cron.next_slot(schedule, after) if schedule.enabled else None


def pending(schedule: Schedule, cause: ev.Cause, now: int) -> Execution:
    return Execution(
        execution_id=new_id("crun"),
        schedule_id=schedule.schedule_id,
        cause=cause,
        status="pending",
        triggered_at=now,
    )


def at_slot(schedule: Schedule, progress: Progress, first: int, now: int) -> ExecutionEvent:
    """Deal with every slot from `first` until now, by one execution."""
    slot = cron.latest_slot(schedule, first, now)
    execution = structs.replace(pending(schedule, "slot", now), slot=slot)
    if now - slot > max(schedule.catch_up_seconds * 1000, ON_TIME_MS):
        why = f"The slot of {iso(slot)} was missed by more than the catch-up window."
        return ended(execution, "skipped", why, now)
    if is_full(schedule, progress, waiting=1):
        return ended(execution, "skipped", "An earlier execution had not ended.", now)
    return ev.ExecutionQueued(execution)


def on_request(schedule: Schedule, progress: Progress, key: str, now: int) -> ev.ExecutionQueued:
    """A person's request is never skipped: it waits its turn."""
    if len(having(progress, "pending")) >= MAX_WAITING:
        raise QueueFullError(f"{schedule.name} has {MAX_WAITING} executions waiting already")
    execution = structs.replace(pending(schedule, "manual", now), execution_id=key)
    return ev.ExecutionQueued(execution, keys={key: now + RESEND_MS})


def is_full(schedule: Schedule, progress: Progress, *, waiting: int) -> bool:
    """`waiting` is how many a schedule that queues may hold back."""
    room = schedule.max_parallel + (waiting if schedule.overlap == "queue" else 0)
    return len(progress.open) >= room


def why_dropped(waiting: Execution, schedule: Schedule | None, restored: int) -> str | None:
    if schedule is None:
        return "The schedule was deleted."
    if waiting.triggered_at < restored:
        return "The log was restored, so it may have run already."
    return None if schedule.enabled or waiting.cause == "manual" else "The schedule was paused."


def may_start(waiting: Execution, schedule: Schedule, progress: Progress, now: int) -> bool:
    has_room = len(having(progress, "running")) < schedule.max_parallel
    return has_room and (waiting.not_before or 0) <= now


def ended(execution: Execution, status: ev.Status, why: str | None, now: int) -> ev.ExecutionEnded:
    changes = {"status": status, "error_message": why, "ended_at": now}
    return ev.ExecutionEnded(structs.replace(execution, **changes))


def outcome(execution: Execution, session: Session, now: int) -> ev.ExecutionEnded | None:
    """How a running execution has ended, going by its session; None if it has not."""
    if (run := session.runs.get(execution.execution_id)) is None:
        return ended(execution, "aborted", "Its session was deleted.", now)
    if run.ended is None:
        return None
    status: ev.Status = (
        "success"
        if run.reason == "completed"
        else "aborted"
        if run.reason == "aborted"
        else "failed"
    )
    return ended(structs.replace(execution, reason=run.reason), status, run.error, run.ended)


def paused_by_failures(schedule: Schedule, progress: Progress) -> Schedule | None:
    """Asked after each failure. One that is resumed gets as many tries again."""
    count = progress.failures_in_a_row
    if not schedule.enabled or not schedule.pause_after or count % schedule.pause_after:
        return None
    reason = f"It failed {count} times in a row." if count > 1 else "It failed."
    return structs.replace(schedule, enabled=False, paused_reason=reason)


def reread(new: Schedule, old: Schedule | None, progress: Progress, *, absent: bool) -> Schedule:
    """A spec file's schedule, given what it was before: saving a file fires nothing again.

    A one-off runs once more only if its file went away and came back with another prompt.
    """
    if old is None:
        return new
    new = structs.replace(new, created_at=old.created_at)
    if new.run_at and old.run_at:
        fired = old.run_at <= progress.slot and not (absent and new.prompt != old.prompt)
        return structs.replace(new, run_at=old.run_at) if fired else new
    return new if absent or timing(new) != timing(old) else structs.replace(new, since=old.since)


def timing(schedule: Schedule) -> tuple[object, ...]:
    """When any of this changes, slots are counted afresh."""
    return schedule.enabled, schedule.cron_pattern, schedule.timezone, schedule.run_at
