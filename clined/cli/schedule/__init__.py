"""`clined schedule`: work that starts by itself."""

import sys

import click

from clined.cli.schedule import changing, looking
from clined.cli.shared import Invocation, shared


@click.group(invoke_without_command=True)
@shared
def schedule(call: Invocation) -> None:
    """Run prompts at set times, or on events. At a terminal, this alone opens a menu."""
    context = click.get_current_context()
    if context.invoked_subcommand:
        return
    if call.json or not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        context.invoke(looking.list_schedules)
    else:
        from clined.cli.schedule.menu import menu

        menu(context)


for _command in (*changing.COMMANDS, *looking.COMMANDS):
    schedule.add_command(_command)
schedule.add_command(looking.history, "executions")
