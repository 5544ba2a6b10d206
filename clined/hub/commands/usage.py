"""What sessions have cost, by day, model, workspace or schedule."""

import functools
from datetime import datetime, timedelta, timezone, tzinfo
from typing import Annotated

from msgspec import Meta, field

from clined.core.errors import UsageError
from clined.core.messages import Json, Usage
from clined.hub.commands import Call, command
from clined.hub.commands.history import Position
from clined.protocol import records
from clined.protocol.frames import Payload
from clined.store.log import END
from clined.store.usage import Group


class Report(Payload):
    by: Annotated[list[Group], Meta(min_length=1, max_length=4)] = field(
        default_factory=lambda: ["day"]
    )
    since: Position = 0
    until: Position = END
    time_zone: str | Annotated[int, Meta(gt=-1440, lt=1440)] | None = None  # or minutes east


@command("usage.report", need="read", payload=Report)
async def usage(call: Call, report: Report) -> Json:
    zone = _zone(report.time_zone)

    @functools.cache
    def day_of(time: int) -> str:
        return datetime.fromtimestamp(time / 1000, zone).date().isoformat()

    totals = await call.hub.projector.query(
        lambda p: p.ledger.totals(report.by, report.since, report.until, day_of)
    )
    return {
        "rows": [
            {**dict(zip(report.by, key, strict=True)), **records.usage(used)}
            for key, used in totals
        ],
        "total": records.usage(sum((used for _, used in totals), Usage())),
    }


def _zone(name: str | int | None) -> tzinfo | None:
    if not isinstance(name, str):
        return None if name is None else timezone(timedelta(minutes=name))
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError(f"{name[:80]!r} is not a time zone: use one like Europe/Paris") from None
