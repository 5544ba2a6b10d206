"""The `schedule` commands that change something.

Only those that are meant to make work go on start a hub. The others must not, because a hub that
starts makes up for the slots that were missed.
"""

from pathlib import Path
from typing import Any

import click

from clined.cli.flags import directory
from clined.cli.options import Sectioned
from clined.cli.schedule import words
from clined.cli.schedule.flags import fields_from, parse_json, schedule_flags
from clined.cli.schedule.looking import NO_HUB
from clined.cli.shared import Invocation, complain, shared
from clined.core.endings import EXIT_STATUS
from clined.core.errors import UsageError
from clined.core.ids import new_id
from clined.core.messages import Json
from clined.host import discovery, environment, frontmatter, settings


def _store(call: Invocation, command: str, fields: Json) -> None:
    """A hub checks what it can enforce. But one started before an update would fire the old."""
    start = command != "schedule.update" and fields.get("enabled") is not False
    with call.connect(start=start) as client:
        record = client.call(command, checkReady=True, **fields)["schedule"]
    call.report(record, words.details(record))
    if words.state(record) != "enabled" or call.is_remote:
        return
    if client.is_local and not start:
        call.connect(start=True).close()
    if not discovery.hub_is_locked(call.paths):
        complain(NO_HUB)
    elif "nextRunAt" in record and not _starts_at_boot(call):
        complain("after a reboot, nothing fires until a hub runs: see `clined service install`")


def _starts_at_boot(call: Invocation) -> bool:
    from clined.host.systemd import lingering, manager

    return manager.is_for(call.paths) and lingering.starts_at_boot() and lingering.is_on()


@click.command(cls=Sectioned)
@click.argument("name")
@schedule_flags
@shared
def create(call: Invocation, **flags: Any) -> None:
    """Check and store a schedule, and show when it will run."""
    from clined.host.schedules import local_zone

    if flags["prompt"] is None:
        raise UsageError("say what it is to do, with --prompt")
    zone = flags["timezone"] or local_zone()
    fields = fields_from(flags, {"timezone": zone})
    if "workspaceRoot" not in fields:
        fields["workspaceRoot"] = fields.get("cwd") or directory(".", "--workspace")
    origin = {"timezone": zone, "newId": new_id("sched"), "environment": _environment(call)}
    _store(call, "schedule.create", fields | origin)


def _environment(call: Invocation) -> Json | None:
    return None if call.is_remote else environment.of_client()


@click.command(cls=Sectioned)
@click.argument("schedule")
@click.option("--name", metavar="NAME", help="Rename it.")
@click.option("--resume/--pause", "running", default=None, help="As --enabled and --disabled.")
@click.option("--clear-timeout", is_flag=True, help="Take its time limit away.")
@schedule_flags
@shared
def update(
    call: Invocation, schedule: str, running: bool | None, clear_timeout: bool, **flags: Any
) -> None:
    """Change a schedule. What no flag names stays as it is."""
    with call.connect() as client:
        current = client.call("schedule.get", scheduleId=schedule)["schedule"]
    fields = fields_from(flags if running is None else flags | {"enabled": running}, current)
    fields["options"].pop("umask", None)  # the creator's stays
    if clear_timeout:
        fields["options"]["timeout"] = None
    _store(call, "schedule.update", fields | {"scheduleId": current["scheduleId"]})


@click.command("import")
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@shared
def import_schedule(call: Invocation, path: Path) -> None:
    """Store an exported schedule, under a new id."""
    from clined.host.schedules import local_zone

    record = settings.parsed(_document(path), Json, path)
    record["timezone"] = record.get("timezone") or local_zone()
    # One that clined exported has its own PATH and policy among its options.
    record["environment"] = None if "options" in record else _environment(call)
    fields = {k: v for k, v in record.items() if k not in ("checkReady", "sessionId")}
    _store(call, "schedule.create", fields | {"newId": new_id("sched")})


def _document(path: Path) -> Any:
    text = settings.read_text(path)
    is_json = path.suffix.lower() == ".json"
    return parse_json(text, str(path)) if is_json else frontmatter.load(text, path)


@click.command()
@click.argument("schedule")
@shared
def resume(call: Invocation, schedule: str) -> None:
    """Let a paused schedule fire again, from its next slot."""
    _store(call, "schedule.enable", {"scheduleId": schedule})


@click.command()
@click.argument("schedule")
@shared
def pause(call: Invocation, schedule: str) -> None:
    """Stop a schedule from firing. A run that has started goes on."""
    with call.connect() as client:
        record = client.call("schedule.disable", scheduleId=schedule)["schedule"]
    call.report(record, f"Paused {record['name']}.")


@click.command()
@click.argument("schedule")
@shared
def delete(call: Invocation, schedule: str) -> None:
    """Delete a schedule. Its sessions stay."""
    with call.connect() as client:
        reply = client.call("schedule.delete", scheduleId=schedule)
    call.report(reply, f"Deleted {reply['scheduleId']}.")


@click.command()
@click.argument("schedule")
@click.option("--wait/--no-wait", default=True, help="Follow the run, and exit with its status.")
@shared
def trigger(call: Invocation, schedule: str, wait: bool) -> int:
    """Run a schedule now, paused or not. Leaving with Ctrl-C does not end the run."""
    from clined.cli.follow import follow
    from clined.cli.views import View, make_view
    from clined.sdk.watch import RunWatch

    class Silent(View):
        def show(self, record: object) -> None:
            pass

    request = {"scheduleId": schedule, "executionId": new_id("crun")}
    with call.connect(detached=True) as client:
        execution = client.call("schedule.trigger", wait=wait and "start", **request)["execution"]
        if wait and (session_id := execution.get("sessionId")):
            watch = RunWatch(client, session_id, request["executionId"], since=0)
            follow(watch, Silent() if call.json else make_view(call))
            request["scheduleId"] = execution["scheduleId"]
            [execution] = client.call("schedule.list_executions", **request)["executions"]
    call.report(execution, "" if wait else execution["executionId"])
    if reason := execution.get("reason"):
        return EXIT_STATUS[reason]
    if "errorMessage" in execution:
        complain(execution["errorMessage"])
        return 1
    return 0


COMMANDS = (create, update, import_schedule, resume, pause, delete, trigger)
