"""All commands as one click group, for shell completion and the manual page."""

import click
from click.shell_completion import shell_complete

from clined.cli.main import COMMANDS, COMPLETION_VARIABLE, load
from clined.cli.run import run


def tree() -> click.Group:
    options: list[click.Parameter] = [p for p in run.params if isinstance(p, click.Option)]
    root = click.Group("clined", params=options, help=run.help)
    for name in COMMANDS:
        root.add_command(load(name), name)
    return root


def complete(instruction: str) -> int:
    """Print a shell's script, for `bash_source` and the like, or answer that script."""
    return shell_complete(tree(), {}, "clined", COMPLETION_VARIABLE, instruction)
