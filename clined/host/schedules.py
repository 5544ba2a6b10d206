"""Makes a schedule from what a client or a file asks for, checking all of it."""

import os
from collections.abc import Mapping

import msgspec
from msgspec import structs

from clined.core import schedule as fold
from clined.core.errors import ScheduleError
from clined.core.events.schedule import Schedule
from clined.core.masking import without_key
from clined.core.messages import Json
from clined.core.spec import RunSpec, Secrets
from clined.host import notify, settings
from clined.host.paths import Paths
from clined.host.resolve import resolve_spec
from clined.host.worktree import in_worktree
from clined.protocol import schedules as wire


def local_zone() -> str:
    """The name of this process's time zone."""
    from tzlocal import get_localzone_name

    try:
        return get_localzone_name() or "UTC"
    except (LookupError, ValueError, OSError):
        raise ScheduleError("cannot tell the local time zone's name: pass --timezone") from None


def no_stored_key(spec: RunSpec) -> str:
    return (
        f"the hub has no API key for {spec.provider}, and a schedule keeps none from the "
        f"environment: run `clined auth {spec.provider}`"
    )


def amended(
    paths: Paths, old: Schedule, fields: Json, environment: Mapping[str, str] | None, now: int
) -> Schedule:
    """`old` with the wire fields applied. A schedule that is new has only its id."""
    try:
        own, options = wire.changes(fields)
        if not old.created_at and not own.get("timezone"):
            own["timezone"] = local_zone()
        merged = msgspec.to_builtins(old) | _implied(old, own) | own
        new = msgspec.convert({k: v for k, v in merged.items() if v is not None}, Schedule)
    except msgspec.ValidationError as error:
        raise ScheduleError(f"the schedule is not valid: {error}") from None
    fold.check(new, now)
    if new.overlap == "allow" and new.max_parallel == 1:
        raise ScheduleError("say how many may overlap, with a --max-parallel of 2 or more")
    if own.get("notify") and set(new.notify) - notify.read_targets(paths).keys():
        # The name is not repeated: it may be an address, which is a secret.
        raise ScheduleError(
            "a target to notify is unknown: "
            f"give the NAME of a [notify.NAME] table in {paths.config}"
        )
    if options or not old.created_at:
        new = structs.replace(new, spec=_spec(paths, old, options, environment))
    since = old.since if old.created_at and fold.timing(old) == fold.timing(new) else now
    if new.run_at and new.run_at != old.run_at:
        since = min(since, new.run_at - 1)  # it may have come while the request was on its way
    key = settings.read_providers(paths).of(new.spec.provider).api_key
    return structs.replace(
        new,
        prompt=without_key(new.prompt, Secrets(key)),
        created_at=old.created_at or now,
        since=since,
        paused_reason=None if new.enabled else old.paused_reason,
    )


def _implied(old: Schedule, own: Json) -> Json:
    implied: Json = {}
    if own.get("event") and not old.event:
        implied["overlap"] = "queue"  # unlike a slot, an event does not come round again
    elif own.get("overlap") == "skip":
        implied["maxParallel"] = 1
    elif own.get("maxParallel") and old.overlap != "queue":
        implied["overlap"] = "skip" if own["maxParallel"] == 1 else "allow"
    return implied


def _spec(
    paths: Paths, old: Schedule, options: Json, environment: Mapping[str, str] | None
) -> RunSpec:
    defaults = msgspec.to_builtins(RunSpec())
    options = {k: defaults.get(k) if v is None else v for k, v in options.items()}
    workspace = options.get("workspace") or old.spec.workspace
    if not isinstance(workspace, str) or not (
        os.path.isabs(workspace) and os.path.isdir(workspace)
    ):
        raise ScheduleError(f"the workspace {workspace!r} is not a directory: give its whole path")
    if workspace != old.spec.workspace or "cwd" in options:
        options["cwd"] = os.path.normpath(os.path.join(workspace, str(options.get("cwd") or "")))
    if not old.created_at:
        options.setdefault("mode", settings.run_defaults(paths).get("mode", "yolo"))
    spec = resolve_spec(paths, options, environment, old.spec if old.created_at else None)
    if spec.worktree:
        in_worktree(spec, paths, old.schedule_id)  # refuses a folder that can have none
    return spec
