"""The `schedule` commands that change nothing. None of them starts a hub."""

from collections.abc import Callable
from pathlib import Path
from typing import get_args

import click
import msgspec

from clined.cli.options import F
from clined.cli.schedule import words
from clined.cli.schedule.flags import listed
from clined.cli.shared import Invocation, complain, shared, table
from clined.core.events.schedule import Status
from clined.sdk.describe import duration
from clined.sdk.text import one_line
from clined.store.files import write_private

NO_HUB = "no hub is running, so nothing will fire: run `clined hub start`"


def _limit(default: int) -> Callable[[F], F]:
    return click.option(
        "--limit",
        type=click.IntRange(1, 1_000_000),
        default=default,
        show_default=True,
        metavar="N",
    )


@click.command("list")
@click.option("--enabled/--disabled", default=None, help="Only these.")
@click.option("--tags", metavar="TAGS", default="", help="Only those with all these, with commas.")
@_limit(100)
@shared
def list_schedules(call: Invocation, enabled: bool | None, tags: str, limit: int) -> None:
    """List the schedules and spec files of all workspaces."""
    with call.connect() as client:
        reply = client.call("schedule.list", enabled=enabled, tags=listed(tags), limit=limit)
    found = reply["schedules"]
    call.report(found, words.overview(found))
    if reply["total"] > len(found):
        complain(f"these are {len(found)} of {reply['total']}: see more with --limit")
    for broken in reply["specErrors"]:
        complain(broken["error"])
    if client.is_local and call.backend != "local" and any("nextRunAt" in s for s in found):
        complain(NO_HUB)


@click.command()
@click.argument("schedule")
@shared
def get(call: Invocation, schedule: str) -> None:
    """Show a schedule, by its name or any unique start or end of its id."""
    with call.connect() as client:
        record = client.call("schedule.get", scheduleId=schedule)["schedule"]
    call.report(record, words.details(record))


@click.command()
@click.argument("schedule", required=False)
@click.option("--status", type=click.Choice(get_args(Status)), help="Only these.")
@_limit(20)
@shared
def history(call: Invocation, schedule: str | None, status: str | None, limit: int) -> None:
    """List a schedule's executions, or everyone's, newest first."""
    with call.connect() as client:
        wanted = {"scheduleId": schedule, "status": status, "limit": limit}
        found = client.call("schedule.list_executions", **wanted)["executions"]
        others = [] if schedule else client.call("schedule.list", limit=1_000_000)["schedules"]
    call.report(found, words.history(found, {s["scheduleId"]: s["name"] for s in others}))


@click.command()
@click.argument("schedule")
@shared
def stats(call: Invocation, schedule: str) -> None:
    """Sum up a schedule's executions that have ended."""
    with call.connect() as client:
        totals = client.call("schedule.stats", scheduleId=schedule)["stats"]
    rows = [
        ("Succeeded", f"{totals['successRate']:.0%}"),
        ("Average time", duration(totals["avgDurationSeconds"] * 1000)),
    ]
    if failure := totals.get("lastFailure"):
        why = one_line(failure.get("errorMessage", ""), 200)
        rows.append(("Last failure", f"{words.clock(failure['triggeredAt'])}  {why}"))
    call.report(totals, table(("Runs", str(totals["totalRuns"])), rows))


@click.command()
@_limit(20)
@shared
def upcoming(call: Invocation, limit: int) -> None:
    """List each schedule's next run, soonest first."""
    with call.connect() as client:
        runs = client.call("schedule.upcoming", limit=limit)["runs"]
    rows = [(words.clock(r["nextRunAt"]), r["scheduleId"], one_line(r["name"], 60)) for r in runs]
    call.report(runs, table(("NEXT", "SCHEDULE", "NAME"), rows) if rows else "Nothing is due.")
    if client.is_local and call.backend != "local" and runs:
        complain(NO_HUB)


@click.command()
@shared
def active(call: Invocation) -> None:
    """List the executions that are running."""
    with call.connect() as client:
        found = client.call("schedule.active")["executions"]
    rows = [(words.clock(e["startedAt"]), e["sessionId"], one_line(e["name"], 60)) for e in found]
    header = ("STARTED", "SESSION", "NAME")
    call.report(found, table(header, rows) if rows else "Nothing is running.")


@click.command()
@click.argument("schedule")
@click.option("--to", type=click.Path(dir_okay=False, path_type=Path), help="Write this file.")
@shared
def export(call: Invocation, schedule: str, to: Path | None) -> None:
    """Print a schedule as YAML, for `schedule import`."""
    import yaml

    with call.connect() as client:
        record = client.call("schedule.get", scheduleId=schedule)["schedule"]
    text = yaml.safe_dump(record, sort_keys=False)  # it escapes all that a terminal would obey
    if to is None:
        call.report(record, text.rstrip())
        return
    as_json = call.json or to.suffix.lower() == ".json"
    write_private(to.resolve(), msgspec.json.encode(record) if as_json else text.encode())
    call.report({"path": str(to.resolve())}, str(to.resolve()))


COMMANDS = (list_schedules, get, history, stats, upcoming, active, export)
