"""The menu of bare `clined schedule`. Each choice runs the command of the same name."""

import click

from clined.cli.schedule import words
from clined.cli.shared import Invocation, complain
from clined.core.errors import ClinedError
from clined.sdk.text import one_line

_GENERAL = ("create", "list", "upcoming", "active")
_FOR_ONE = ("get", "history", "stats", "trigger", "pause", "resume", "delete")


def menu(context: click.Context) -> None:
    group = context.command
    assert isinstance(group, click.Group)
    names = [*_GENERAL, *_FOR_ONE]
    while True:
        labels = [f"{name:<9} {group.commands[name].get_short_help_str(70)}" for name in names]
        if (choice := _choose("Command", labels, names)) is None:
            return
        try:
            if (arguments := _arguments(context.obj, choice)) is not None:
                command = group.commands[choice]
                with command.make_context(choice, arguments, parent=context) as inner:
                    command.invoke(inner)
        except ClinedError as error:
            complain(str(error))


def _choose(what: str, labels: list[str], values: list[str]) -> str | None:
    """By number or by value. None if the answer is empty."""
    click.echo("".join(f"\n{number:>3}  {label}" for number, label in enumerate(labels, 1)))
    answers = {str(n): value for n, value in enumerate(values, 1)} | {v: v for v in values}
    while answer := click.prompt(f"{what} (Enter to leave)", "", show_default=False).strip():
        if answer.lower() in answers:
            return answers[answer.lower()]
        click.echo(f"Give a number from 1 to {len(values)}.")
    return None


def _arguments(call: Invocation, name: str) -> list[str] | None:
    if name == "create":
        return _interview()
    if name in _GENERAL:
        return []
    with call.connect() as client:
        records = client.call("schedule.list", limit=1_000_000)["schedules"]
    if not records:
        click.echo("There are no schedules.")
        return None
    labels = [f"{one_line(r['name'], 50)} ({words.when(r)}, {words.state(r)})" for r in records]
    chosen = _choose("Schedule", labels, [record["scheduleId"] for record in records])
    if chosen is None or (name == "delete" and not click.confirm("Delete it?")):
        return None
    return [chosen]


def _interview() -> list[str]:
    name = click.prompt("Name")
    answers = {
        "cron": click.prompt("Cron pattern", "0 9 * * MON-FRI"),
        "prompt": click.prompt("Prompt"),
        "workspace": click.prompt("Workspace", "."),
        "mode": click.prompt("Mode", "yolo", type=click.Choice(["yolo", "act", "plan"])),
        "model": click.prompt("Model (Enter for your default)", "", show_default=False),
    }
    return [*(f"--{flag}={value}" for flag, value in answers.items() if value), "--", name]
