"""One of Cline's schedules as clined's. It is paused, because Cline's hub may still fire it."""

import msgspec

from clined.agent.stored_secrets import secrets_in
from clined.cli.importing.settings import spec_with
from clined.cli.importing.shapes import Spec, ms
from clined.core import schedule as fold
from clined.core.events.schedule import Schedule
from clined.core.ids import now_ms
from clined.core.masking import Masker
from clined.host.paths import Paths
from clined.host.schedules import local_zone
from clined.protocol import schedules as wire

_DELIVERY = ("adapter", "threadId", "userName")


def schedule_from(paths: Paths, spec: Spec) -> Schedule:
    metadata = dict(spec.metadata)
    if isinstance(delivery := metadata.get("delivery"), dict):
        metadata["delivery"] = {name: delivery[name] for name in _DELIVERY if name in delivery}
    metadata = Masker(secrets_in(metadata)).mask(metadata)
    own, options = wire.changes(
        {
            "name": spec.title[:200],
            "prompt": spec.prompt,
            "cronPattern": spec.schedule_expr or wire.ONE_OFF,
            "timezone": spec.timezone or local_zone(),
            "maxParallel": spec.max_parallel,
            "overlap": "skip" if spec.max_parallel == 1 else "allow",
            "tags": spec.tags,
            "createdBy": metadata.pop("__hubScheduleCreatedBy", None),
            "workspaceRoot": spec.workspace_root,
            "cwd": metadata.pop("__hubScheduleCwd", spec.workspace_root),
            "runtimeOptions": metadata.pop("__hubRuntimeOptions", None),
            "metadata": metadata,
            "mode": spec.mode,
            "provider": spec.provider_id,
            "model": spec.model_id,
            "systemPrompt": spec.system_prompt,
            "maxIterations": spec.max_iterations,
            "timeoutSeconds": spec.timeout_seconds,
        }
    )
    times = {"createdAt": ms(spec.created_at), "updatedAt": ms(spec.updated_at), "since": now_ms()}
    fields = own | times | {"scheduleId": spec.external_id, "enabled": False}
    fields["spec"] = msgspec.to_builtins(spec_with(paths, options))
    schedule = msgspec.convert(fields, Schedule)
    fold.check(schedule, now_ms())
    return schedule
