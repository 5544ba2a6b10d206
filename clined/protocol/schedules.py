"""Schedules as Cline's records and wire events, and those records read back as changes."""

from typing import Any

import msgspec

from clined.core import cron
from clined.core.events import Record
from clined.core.events import schedule as ev
from clined.core.events.schedule import Progress, Schedule
from clined.core.messages import Json
from clined.protocol.creation import Creation
from clined.protocol.views import Past, View, views

ONE_OFF, RUN_AT = "0", "__hubScheduleRunAt"  # Cline's pattern for a one-off, and its metadata key
CAUSES = ("cronPattern", "runAt", "event")
SETTABLE = (
    *CAUSES,
    *("name", "prompt", "enabled", "timezone", "overlap", "maxParallel", "catchUpSeconds"),
    *("pauseAfter", "notify", "tags", "metadata", "createdBy", "filters", "debounceSeconds"),
    *("dedupeWindowSeconds", "cooldownSeconds"),
)
# The fields of a record that stand for run options. The other options are under `options`.
_AS_OPTION = {
    "workspaceRoot": "workspace",
    "cwd": "cwd",
    "mode": "mode",
    "systemPrompt": "system_prompt",
    "maxIterations": "max_turns",
    "timeoutSeconds": "timeout",
}


def record(schedule: Schedule, next_run: int | None, progress: Progress | None = None) -> Json:
    shape: Json = msgspec.to_builtins(schedule)
    options = shape.pop("spec")
    del shape["since"], shape["digest"]
    shape |= {field: options.pop(option) for field, option in _AS_OPTION.items()}
    shape["modelSelection"] = {
        "providerId": options.pop("provider"),
        "modelId": options.pop("model"),
    }
    if schedule.run_at:
        shape |= {"cronPattern": ONE_OFF, "metadata": schedule.metadata | {RUN_AT: schedule.run_at}}
    shape |= {"cronPattern": shape["cronPattern"] or "", "nextRunAt": next_run, "options": options}
    if progress:
        last = progress.last_ended
        times = (progress.last_started, last.triggered_at if last else None)
        shape["lastRunAt"] = max(filter(None, times), default=None)
        shape["lastStatus"] = last and last.status
    return {name: value for name, value in shape.items() if value is not None}


def stats(progress: Progress) -> Json:
    runs = progress.runs or 1
    totals: Json = {
        "totalRuns": progress.runs,
        "successRate": progress.successes / runs,
        "avgDurationSeconds": progress.duration_ms / runs / 1000,
        "failuresInARow": progress.failures_in_a_row,
    }
    return totals | ({"lastFailure": progress.last_failure} if progress.last_failure else {})


class ModelSelection(msgspec.Struct, rename="camel"):
    provider_id: str | None = None
    model_id: str | None = None


class _Nested(msgspec.Struct, rename="camel"):
    model_selection: ModelSelection | None = None
    metadata: Json | None = None
    runtime_options: Json | None = None
    options: Json | None = None


def changes(fields: Json) -> tuple[Json, Json]:
    """The schedule's own fields that a payload sets, and its run options. None clears one."""
    nested = msgspec.convert(fields, _Nested)
    own = {name: fields[name] for name in SETTABLE if name in fields}
    if nested.metadata and RUN_AT in nested.metadata:
        own["metadata"] = dict(nested.metadata)
        run_at = own["metadata"].pop(RUN_AT)
        if own.get("cronPattern", ONE_OFF) == ONE_OFF and not own.get("event"):
            own.setdefault("runAt", run_at)
    if own.get("cronPattern") in ("", ONE_OFF) and (own.get("runAt") or own.get("event")):
        del own["cronPattern"]
    if any(own.get(cause) for cause in CAUSES):
        own = dict.fromkeys(CAUSES) | own

    runtime = msgspec.convert({"runtimeOptions": nested.runtime_options or {}}, Creation)
    options = runtime.run_options() | {"can_wait": True} if nested.runtime_options else {}
    options |= nested.options or {}
    options |= {option: fields[name] for name, option in _AS_OPTION.items() if name in fields}
    selection = nested.model_selection or ModelSelection()
    model: dict[str, Any] = {
        "provider": selection.provider_id or fields.get("provider"),
        "model": selection.model_id or fields.get("model"),
    }
    return own, options | {name: value for name, value in model.items() if value}


@views.register
def _saved(event: ev.ScheduleSaved, at: Record, past: Past) -> list[View]:
    schedule = event.schedule
    shape = record(schedule, cron.next_slot(schedule, at.time) if schedule.enabled else None)
    return [("schedule.created" if event.new else "schedule.updated", {"schedule": shape})]


@views.register
def _deleted(event: ev.ScheduleDeleted, at: Record, past: Past) -> list[View]:
    return [("schedule.deleted", {"deleted": True, "scheduleId": event.schedule_id})]


@views.register
def _started(event: ev.ExecutionStarted, at: Record, past: Past) -> list[View]:
    return [("schedule.triggered", {"execution": event.execution})]


@views.register
def _ended(event: ev.ExecutionEnded, at: Record, past: Past) -> list[View]:
    status = event.execution.status
    name = "schedule.execution_completed" if status == "success" else "schedule.execution_failed"
    return [] if status == "skipped" else [(name, msgspec.to_builtins(event.execution))]
