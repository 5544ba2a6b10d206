"""Schedules and executions, put into words."""

from datetime import datetime

from clined.cli.shared import table
from clined.core import cron
from clined.core.events.schedule import Schedule
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.sdk.describe import duration
from clined.sdk.text import one_line


def clock(time: int | str | None, zone: str | None = None) -> str:
    """In the named zone, or else the reader's."""
    if not time:
        return "-"
    seconds = datetime.fromisoformat(time).timestamp() if isinstance(time, str) else time / 1000
    local = datetime.fromtimestamp(seconds).astimezone(cron.zone_named(zone) if zone else None)
    return local.strftime("%a %Y-%m-%d %H:%M %Z")


def when(record: Json) -> str:
    if "event" in record:
        return f"on {one_line(record['event'], 40)}"
    return "once" if "runAt" in record else one_line(record["cronPattern"], 60)


def state(record: Json) -> str:
    if not record["enabled"]:
        return "paused"
    return "enabled" if "nextRunAt" in record or "event" in record else "done"


def overview(records: list[Json]) -> str:
    rows = [
        (
            record["scheduleId"],
            when(record),
            state(record),
            clock(record.get("nextRunAt"), record["timezone"]),
            record.get("lastStatus", "-"),
            one_line(record["name"], 50),
        )
        for record in records
    ]
    header = ("SCHEDULE", "WHEN", "STATE", "NEXT", "LAST", "NAME")
    return table(header, rows) if rows else "There are no schedules."


def details(record: Json) -> str:
    zone, model = record["timezone"], record["modelSelection"]
    pattern = None if "runAt" in record else record["cronPattern"]
    timing = Schedule(schedule_id="", cron_pattern=pattern, timezone=zone)
    slots = cron.slots_from(timing, record.get("nextRunAt"), now_ms(), 3)
    last = f"{clock(record.get('lastRunAt'), zone)}  {record.get('lastStatus', '')}"
    lines = [
        ("Name", one_line(record["name"], 200)),
        ("State", f"{state(record)}  {record.get('pausedReason', '')}"),
        ("When", when(record) + (f" in {zone}" if pattern else "")),
        *(("" if number else "Next", clock(slot, zone)) for number, slot in enumerate(slots)),
        ("Last", last if "lastRunAt" in record else None),
        ("Workspace", record["workspaceRoot"]),
        ("Model", f"{model['providerId']}/{model['modelId']}, in {record['mode']} mode"),
        ("Notify", ", ".join(record["notify"]) or None),
        ("File", record.get("file")),
        ("Prompt", one_line(record["prompt"], 200)),
    ]
    rows = [(label, text) for label, text in lines if text is not None]
    return table(("Schedule", record["scheduleId"]), rows)


def history(executions: list[Json], names: dict[str, str] | None = None) -> str:
    """With `names`, the executions are of several schedules."""
    rows = [
        (
            *([one_line(names.get(e["scheduleId"], ""), 30)] if names else []),
            clock(e["triggeredAt"]),
            e["status"],
            duration(e["endedAt"] - e["startedAt"])
            if {"startedAt", "endedAt"} <= e.keys()
            else "-",
            e.get("sessionId", "-"),
            one_line(e.get("errorMessage", ""), 200),
        )
        for e in executions
    ]
    header = (*(["SCHEDULE"] if names else []), "TRIGGERED", "STATUS", "TIME", "SESSION", "NOTE")
    return table(header, rows) if rows else "There are no executions."
