"""Prints clined(1), made from the commands' own help."""

import inspect
from collections.abc import Iterator

import click

from clined import __version__
from clined.cli.completion import tree

_CLOSING = r""".SH EXIT STATUS
.TP
.B 0
Completed.
.TP
.B 1
Failed or aborted.
.TP
.B 2
Bad usage or configuration.
.TP
.B 3
Stopped by a limit on retries, turns or cost, or by loop detection.
.TP
.B 4
Waiting for a person, with no terminal to ask at.
.TP
.B 124
Stopped by \fB\-\-timeout\fP.
.SH FILES
.TP
.I ~/.cline/data/events/events.db
The event log.
.TP
.I ~/.cline/data/settings/clined.toml
Settings.
.TP
.I ~/.cline/logs/hub\-daemon.log
The hub's own log.
.SH SEE ALSO
.BR systemctl (1),
.BR journalctl (1),
.I /usr/share/doc/clined/"""


def roff(text: str) -> str:
    escaped = " ".join(text.split()).replace("\\", r"\e").replace("-", r"\-")
    return r"\&" + "".join(c if c.isascii() else rf"\[u{ord(c):04X}]" for c in escaped)


def paragraphs(command: click.Command) -> Iterator[str]:
    for paragraph in inspect.cleandoc(command.help or "").replace("\b", "").split("\n\n"):
        yield f".PP\n{roff(paragraph)}"


def options(context: click.Context) -> Iterator[str]:
    """Those that every command takes are listed once, at the top."""
    for option in context.command.params:
        record = option.get_help_record(context) if isinstance(option, click.Option) else None
        if record and (option.expose_value or context.parent is None):
            yield f".TP\n.B {roff(record[0])}\n{roff(record[1])}"


def commands(parent: click.Context) -> Iterator[str]:
    for name, command in getattr(parent.command, "commands", {}).items():
        if not command.hidden:
            context = click.Context(command, parent, name)
            usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
            yield f'.SS "{roff(usage)}"'
            yield from paragraphs(command)
            yield from options(context)
            yield from commands(context)


def page() -> Iterator[str]:
    root = click.Context(tree(), info_name="clined")
    yield f'.TH CLINED 1 "" "clined {__version__}"\n.nh\n.ad l'
    yield ".SH NAME\nclined \\- run coding agents in the background"
    yield ".SH SYNOPSIS\n.B clined\n[OPTIONS] PROMPT\n.br\n.B clined\nCOMMAND [ARGUMENTS]"
    yield ".SH DESCRIPTION"
    yield from paragraphs(root.command)
    yield ".SH OPTIONS"
    yield from options(root)
    yield ".SH COMMANDS"
    yield from commands(root)
    yield _CLOSING


if __name__ == "__main__":
    print("\n".join(page()))
