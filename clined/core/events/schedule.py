"""Events about schedules, their executions, and notifications."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from clined.core.events.base import Event
from clined.core.events.run import Reason
from clined.core.messages import Json
from clined.core.spec import RunSpec

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Status = Literal["pending", "running", "success", "failed", "aborted", "skipped"]
Overlap = Literal["skip", "queue", "allow"]
Cause = Literal["slot", "manual", "event"]


class Schedule(Struct, frozen=True, kw_only=True, rename="camel"):
    """What to run, and when: by `cron_pattern`, once at `run_at`, or on an `event`."""

    schedule_id: str
    name: Annotated[str, Meta(max_length=200)] = ""
    prompt: Annotated[str, Meta(max_length=1_000_000)] = ""
    spec: RunSpec = RunSpec()
    enabled: bool = True
    paused_reason: str | None = None  # set if the hub paused it

    cron_pattern: Annotated[str, Meta(max_length=500)] | None = None
    timezone: str = "UTC"
    run_at: Annotated[int, Meta(gt=0, lt=10**14)] | None = None
    since: int = 0  # slots up to this time are not its own

    event: Annotated[str, Meta(min_length=1, max_length=200)] | None = None
    filters: Json = {}
    debounce_seconds: Seconds = 0
    dedupe_window_seconds: Seconds = 0
    cooldown_seconds: Seconds = 0

    overlap: Overlap = "skip"
    max_parallel: Annotated[int, Meta(ge=1, le=100)] = 1
    catch_up_seconds: Seconds = 24 * 3600
    pause_after: Annotated[int, Meta(ge=0)] = 5
    notify: tuple[str, ...] = ()  # names of targets; their addresses are secrets

    tags: tuple[str, ...] = ()
    metadata: Json = {}
    created_by: str | None = None
    created_at: int = 0
    updated_at: int = 0
    file: str | None = None  # the spec file that defines it
    digest: str | None = None  # of that file


class Execution(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    """Its id is also that of its run."""

    execution_id: str
    schedule_id: str
    cause: Cause
    status: Status
    triggered_at: int
    slot: int | None = None
    not_before: int | None = None
    session_id: str | None = None
    started_at: int | None = None
    ended_at: int | None = None
    reason: Reason | None = None
    error_message: str | None = None


class Progress(Struct, omit_defaults=True):
    """The fold of one schedule's executions."""

    slot: int = 0  # the latest that was dealt with
    open: dict[str, Execution] = {}
    seen: dict[str, int] = {}  # keys of requests and events, and until when each is a repeat
    last_triggered: int | None = None
    last_started: int | None = None
    last_ended: Execution | None = None
    last_failure: Execution | None = None
    runs: int = 0
    successes: int = 0
    duration_ms: int = 0
    failures_in_a_row: int = 0


class ScheduleSaved(Event, frozen=True, tag="schedule.saved"):
    barrier: ClassVar[bool] = True
    schedule: Schedule
    new: bool = False
    gave_up: bool = False  # the hub paused it, after too many failures


class ScheduleDeleted(Event, frozen=True, tag="schedule.deleted"):
    barrier: ClassVar[bool] = True
    schedule_id: str


class ExecutionQueued(Event, frozen=True, tag="execution.queued"):
    """Takes a slot or an event. Under an id that waits already, it replaces what that had."""

    barrier: ClassVar[bool] = True
    execution: Execution
    data: str = ""  # follows the prompt
    keys: dict[str, int] = {}


class ExecutionStarted(Event, frozen=True, tag="execution.started"):
    """Commits with its session and its prompt."""

    execution: Execution


class ExecutionEnded(Event, frozen=True, tag="execution.ended"):
    barrier: ClassVar[bool] = True
    execution: Execution


class ProgressNoted(Event, frozen=True, tag="schedule.progress_noted"):
    """The fold so far, which spares a reader all that came before."""

    progress: Progress


class TargetAdvanced(Event, frozen=True, tag="notification.advanced"):
    """A target has been told of all up to `sequence`. None: it is no longer in the settings."""

    sequence: int | None
