"""The entry point: runs a command, and turns errors into one line and an exit status."""

import contextlib
import importlib
import io
import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn

from clined import __version__

if TYPE_CHECKING:
    import click

# Each command is `module:function` in this package, and is imported only when it is called.
AREAS = {
    "Commands to follow and control": {
        "attach": "control:attach",
        "wait": "control:wait",
        "send": "control:send",
        "abort": "control:abort",
        "ps": "ps:ps",
        "approvals": "approvals:approvals",
        "approve": "approvals:approve",
        "deny": "approvals:deny",
        "answer": "approvals:answer",
    },
    "Commands to look back": {
        "history": "history:history",
        "fork": "history:fork",
        "diff": "changes:diff",
        "undo": "changes:undo",
        "team": "team:team",
        "usage": "usage:usage",
    },
    "Commands to automate": {
        "schedule": "schedule:schedule",
        "emit": "emit:emit",
        "notify-test": "notify:notify_test",
        "connect": "connect:connect",
        "dashboard": "dashboard:dashboard",
    },
    "Commands to set up": {
        "demo": "demo:demo",
        "auth": "auth:auth",
        "config": "config:config",
        "mcp": "mcp:mcp",
        "trust": "trust:trust",
    },
    "Commands for the hub": {
        "hub": "hub:hub",
        "service": "service:service",
        "doctor": "doctor:doctor",
    },
    "Commands for the log": {
        "backup": "store:backup",
        "restore": "store:restore",
        "verify": "store:verify",
        "rebuild": "store:rebuild",
        "prune": "history:prune",
        "import": "importing:import_",
    },
}
COMMANDS = {name: place for area in AREAS.values() for name, place in area.items()}
COMPLETION_VARIABLE = "_CLINED_COMPLETE"
_ALIASES = {"h": "history"}
# With how many values each takes.
_SHARED_FLAGS = {"--json": 0, "--config": 1, "--data-dir": 1, "--backend": 1, "--remote": 1}


def main() -> NoReturn:
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:  # closed: the next file opened would get its number
            null = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(null, True)
            setattr(sys, name, os.fdopen(null, "r" if name == "stdin" else "w"))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        status = 141  # the reader has seen enough
    except OSError as error:
        from clined.cli.shared import complain

        complain(f"{error.strerror or error}: {error.filename}" if error.filename else str(error))
        status = 1
        with contextlib.suppress(OSError):
            sys.stdout.flush()
    except KeyboardInterrupt:
        status = 130
    # Everything is flushed and closed by now, and tearing the interpreter down takes 10 ms.
    os._exit(status)


def load(name: str) -> "click.Command":
    """The command of that name. The one that takes a prompt has an empty name."""
    module, _, function = COMMANDS.get(name, "run:run").partition(":")
    command: click.Command = getattr(importlib.import_module(f"clined.cli.{module}"), function)
    return command


def _run(arguments: list[str]) -> int:
    if arguments in (["--version"], ["-V"], ["version"]):
        print(__version__)
        return 0
    if sorted(arguments) == ["--json", "version"]:
        print(f'{{"version":"{__version__}"}}')
        return 0

    import click

    from clined.cli.shared import Invocation, complain
    from clined.core.errors import ClinedError

    if instruction := os.environ.get(COMPLETION_VARIABLE):
        from clined.cli.completion import complete

        return complete(instruction)
    name, arguments = _split(arguments)
    command, program = load(name), f"clined {name}".strip()
    settings: dict[str, Any] = {"obj": Invocation(), "help_option_names": ["-h", "--help"]}
    try:
        with command.make_context(program, arguments, **settings) as context:
            return int(command.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.Abort:
        return 130
    except click.exceptions.NoArgsIsHelpError as bare:
        bare.show()
        return 2
    except click.ClickException as error:
        where = error.ctx if isinstance(error, click.UsageError) else None
        path = where.command_path if where else "clined"
        complain(f"{' '.join(error.format_message().split())} See `{path} --help`.")
        return 2
    except ClinedError as error:
        complain(str(error))
        return error.exit_status


def _split(arguments: list[str]) -> tuple[str, list[str]]:
    """The command's name, which is empty for a prompt, and its arguments."""
    match arguments:
        case ["help", *topic] if len(topic) < 3 and (not topic or topic[0] in COMMANDS):
            arguments = [*topic, "--help"]
    position = 0
    while position < len(arguments):
        if (flag := arguments[position].partition("=")[0]) not in _SHARED_FLAGS:
            break
        position += 1 + (_SHARED_FLAGS[flag] if flag == arguments[position] else 0)
    word = "".join(arguments[position : position + 1])
    if (name := _ALIASES.get(word, word)) in COMMANDS:
        return name, arguments[:position] + arguments[position + 1 :]
    return "", arguments
