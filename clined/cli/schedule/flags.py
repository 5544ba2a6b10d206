"""The flags of `schedule create` and `schedule update`, as the fields of their commands."""

import os
import re
from datetime import datetime, timedelta
from typing import Any

import click
import msgspec

from clined.cli.flags import directory, run_flags, run_options
from clined.cli.options import together, under
from clined.cli.times import seconds
from clined.core.cron import zone_named
from clined.core.errors import UsageError
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.host.environment import as_text

_DELIVERY = {
    "delivery_adapter": "adapter",
    "delivery_bot": "userName",
    "delivery_thread": "threadId",
}
# Flags whose values go to the hub as they are.
_FIELDS = {
    "name": "name",
    "prompt": "prompt",
    "cron": "cronPattern",
    "on_event": "event",
    "timezone": "timezone",
    "overlap": "overlap",
    "max_parallel": "maxParallel",
    "pause_after": "pauseAfter",
    "created_by": "createdBy",
    "enabled": "enabled",
}

_when = under("When it runs")
_told = under("Who is told")

schedule_flags = together(
    click.option("--prompt", metavar="TEXT", help="What each run is to do."),
    click.option("--workspace", metavar="DIR", help="Where it works.  [default: here]"),
    click.option("--mode", type=click.Choice(["yolo", "act", "plan"]), help="[default: yolo]"),
    click.option("--enabled/--disabled", default=None, help="Whether it fires."),
    click.option("--tags", metavar="TAGS", help="Labels, with commas."),
    click.option("--created-by", metavar="NAME", help="Kept with the schedule."),
    click.option("--metadata-json", metavar="JSON", help="An object kept with the schedule."),
    click.option("--system-prompt", "instructions", hidden=True),
    _when("--cron", metavar="PATTERN", help='Five fields, as "0 9 * * MON", or @daily.'),
    _when("--at", metavar="TIME", help='Run once: "2030-05-01 09:00", 18:30 or +2h.'),
    _when("--on-event", metavar="NAME", help="Run on each `clined emit NAME`."),
    _when("--timezone", metavar="ZONE", help="As Europe/Berlin.  [default: yours]"),
    _when(
        "--overlap",
        type=click.Choice(["skip", "queue", "allow"]),
        help="If an earlier run has not ended.  [default: skip; for events, queue]",
    ),
    _when("--max-parallel", type=click.IntRange(1, 100), metavar="N", help="Runs at once, to 100."),
    _when("--catch-up", metavar="SPAN", help="How late a slot may run.  [default: 24h]"),
    _when(
        "--pause-after",
        type=click.IntRange(min=0),
        metavar="N",
        help="Pause at N failures in a row; 0 for never.  [default: 5]",
    ),
    _told("--notify", metavar="NAMES", help="Targets from clined.toml, with commas."),
    _told("--delivery-adapter", metavar="NAME", help="Chat connector to post results by."),
    _told("--delivery-bot", metavar="NAME", help="Its bot."),
    _told("--delivery-thread", metavar="ID", help="The thread to post in."),
    run_flags,
)


def fields_from(flags: Json, current: Json) -> Json:
    """`current` is the schedule's record or, for a new one, its defaults."""
    flags = {name: as_text(v) if isinstance(v, str) else v for name, v in flags.items()}
    fields = {field: flags.pop(flag, None) for flag, field in _FIELDS.items()}
    if (at := flags.pop("at")) is not None:
        fields["runAt"] = moment(at, fields["timezone"] or current["timezone"])
    if (window := flags.pop("catch_up")) is not None:
        fields["catchUpSeconds"] = seconds(window)
    for name in ("tags", "notify"):
        fields[name] = None if (text := flags.pop(name)) is None else listed(text)
    fields["metadata"] = _metadata(flags, current.get("metadata", {}))

    workspace, cwd = flags.pop("workspace"), flags.pop("cwd")
    if workspace is not None:
        fields["workspaceRoot"] = directory(workspace, "--workspace")
    base = fields.get("workspaceRoot") or current.get("workspaceRoot", "")
    if cwd is not None:
        fields["cwd"] = directory(os.path.join(base, os.path.expanduser(cwd)))
    if flags["trust"]:
        flags["cwd"] = base or cwd  # the code to trust is the workspace's
    if mode := flags.pop("mode"):
        flags[mode] = True
    if (instructions := flags.pop("instructions")) is not None:
        flags["system_prompt"] = instructions
    options = run_options(flags, new_session=False)
    fields["options"] = {k: v for k, v in options.items() if k not in ("cwd", "workspace")}
    return {name: value for name, value in fields.items() if value is not None}


def _metadata(flags: Json, current: Json) -> Json | None:
    text = flags.pop("metadata_json")
    delivery = {key: value for flag, key in _DELIVERY.items() if (value := flags.pop(flag))}
    if text is None and not delivery:
        return None
    metadata = current if text is None else parse_json(text, "--metadata-json")
    if not isinstance(metadata, dict) or not isinstance(metadata.get("delivery", {}), dict):
        raise UsageError("--metadata-json must be a JSON object, and so must its `delivery`")
    delivery = (metadata.get("delivery") or current.get("delivery") or {}) | delivery
    return metadata | ({"delivery": delivery} if delivery else {})


def parse_json(text: str, what: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{what} is not valid JSON: {error}") from None


def listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def moment(text: str, zone_name: str) -> int:
    """A time without an offset is in the schedule's zone; one without a date is the next such."""
    text, zone = text.strip(), zone_named(zone_name)
    if text.startswith("+"):
        return now_ms() + int(seconds(text[1:]) * 1000)
    try:
        if re.fullmatch(r"\d\d?:\d\d", text):
            clock, now = datetime.strptime(text, "%H:%M").time(), datetime.now(zone)
            when = datetime.combine(now.date() + timedelta(clock <= now.time()), clock)
        else:
            when = datetime.fromisoformat(text.upper())
        return int(when.replace(tzinfo=when.tzinfo or zone).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise UsageError(
            f'{text!r} is not a time: write it as "2030-05-01 09:00", 18:30 or +2h'
        ) from None
