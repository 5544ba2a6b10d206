"""`clined usage`: tokens and cost."""

import os
import time
from zoneinfo import ZoneInfo

import click

from clined.cli.shared import Invocation, shared, table
from clined.cli.times import moment
from clined.core.messages import Json, dollars
from clined.sdk.text import one_line

_GROUPS = click.Choice(["day", "model", "workspace", "schedule"])


@click.command()
@click.option("--by", type=_GROUPS, multiple=True, help="May be repeated.  [default: day]")
@click.option("--since", metavar="TIME", help="An age such as 7d, or a date.")
@click.option("--until", metavar="TIME", help="Up to this time, and not including it.")
@shared
def usage(call: Invocation, by: tuple[str, ...], since: str | None, until: str | None) -> None:
    """Show tokens and cost, deleted sessions included."""
    groups = list(dict.fromkeys(by or ["day"]))
    period = {name: moment(text) for name, text in (("since", since), ("until", until)) if text}
    with call.connect() as client:
        report = client.call("usage.report", by=groups, timeZone=_zone(), **period)
    rows = [
        (*(one_line(row[group] or "-", 200) for group in groups), *_amounts(row))
        for row in report["rows"]
    ]
    total = ("total", *[""] * (len(groups) - 1), *_amounts(report["total"]))
    header = (*map(str.upper, groups), "INPUT", "CACHED", "OUTPUT", "COST")
    call.report(report, table(header, [*rows, total]) if rows else "Nothing was spent.")


def _amounts(row: Json) -> list[str]:
    tokens = (f"{row[f'{name}Tokens']:,}" for name in ("input", "cacheRead", "output"))
    return [*tokens, dollars(row["totalCost"], "costUnknown" in row)]


def _zone() -> str | int | None:
    """The hub knows the machine's zone, but not this shell's."""
    if (name := os.environ.get("TZ")) is None:
        return None
    try:
        return ZoneInfo(name.removeprefix(":")).key
    except (KeyError, ValueError, OSError):
        return time.localtime().tm_gmtoff // 60
