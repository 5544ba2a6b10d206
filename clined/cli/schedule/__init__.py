"""`clined schedule`: work that starts by itself."""

import sys

import click

from clined.cli.schedule import changing, looking
from clined.cli.shared import Invocation, shared
from clined.core.errors import UsageError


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


def _own_hub_only(context: click.Context, option: click.Parameter, address: str | None) -> None:
    """As in Cline, this machine's hub is found by its record, whichever port is named."""
    if address and address.rpartition(":")[0] not in ("127.0.0.1", "localhost", "[::1]"):
        raise UsageError("--address is for HOST:PORT on this machine: use --remote for another")


_address = click.option("--address", hidden=True, expose_value=False, callback=_own_hub_only)
for _command in (*changing.COMMANDS, *looking.COMMANDS):
    schedule.add_command(_address(_command))
schedule.add_command(looking.history, "executions")
