"""`ClineCore.schedules`. Schedules and their executions are the hub protocol's records."""

import builtins
from collections.abc import Callable
from datetime import datetime
from typing import Any

from clined.core.ids import new_id
from clined.core.messages import Json
from clined.host import environment
from clined.sdk.client import Client


class Schedules:
    def __init__(self, client: Client, run_options: Callable[[Json], Json]) -> None:
        self._client = client
        self._run_options = run_options

    def create(
        self,
        /,
        name: str,
        prompt: str,
        *,
        cron: str | None = None,
        at: datetime | None = None,
        event: str | None = None,
        timezone: str | None = None,
        enabled: bool = True,
        **options: Any,
    ) -> Json:
        """It fires by `cron`, once `at` a time, or on an `event`, with the hub's stored key."""
        return self._save(
            "create",
            newId=new_id("sched"),
            name=name,
            prompt=prompt,
            cronPattern=cron,
            runAt=at and int(at.timestamp() * 1000),
            event=event,
            timezone=timezone,
            enabled=enabled,
            options=self._run_options(options),
            environment=environment.of_client(),
        )

    def update(self, /, schedule_id: str, **fields: Any) -> Json:
        """`fields` are named as in the record, such as `prompt` or `cronPattern`."""
        return self._save("update", scheduleId=schedule_id, **fields)

    def pause(self, schedule_id: str) -> Json:
        return self._save("disable", scheduleId=schedule_id)

    def resume(self, schedule_id: str) -> Json:
        return self._save("enable", scheduleId=schedule_id)

    def get(self, schedule_id: str) -> Json:
        return dict(self._client.call("schedule.get", scheduleId=schedule_id)["schedule"])

    def list(self, limit: int = 100) -> builtins.list[Json]:
        return builtins.list(self._client.call("schedule.list", limit=limit)["schedules"])

    def delete(self, schedule_id: str) -> None:
        self._client.call("schedule.delete", scheduleId=schedule_id)

    def trigger(self, schedule_id: str, *, wait: bool = True) -> Json:
        """Run it now, and return the execution."""
        named = {"scheduleId": schedule_id, "executionId": new_id("crun")}
        return dict(self._client.call("schedule.trigger", **named, wait=wait)["execution"])

    def executions(self, schedule_id: str, limit: int = 100) -> builtins.list[Json]:
        """Newest first."""
        reply = self._client.call("schedule.list_executions", scheduleId=schedule_id, limit=limit)
        return builtins.list(reply["executions"])

    def _save(self, verb: str, /, **fields: Any) -> Json:
        return dict(self._client.call(f"schedule.{verb}", checkKey=True, **fields)["schedule"])
