"""The `/name` commands. Any other `/name` is a prompt, which may call a workflow or a skill."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

import click
import msgspec

from clined.cli.conversation import Conversation
from clined.cli.shared import Invocation, table
from clined.core.errors import UsageError
from clined.core.messages import Json

SETTINGS = (
    *("mode", "model", "thinking", "auto_approve", "sandbox", "sandbox_network", "compaction"),
    *("max_turns", "max_cost", "timeout"),
)
_KEYS = """\
Enter      Send. During a run, steer it at its next turn.
Tab        Queue the message, to run after the open run.
Alt-Enter  Start a new line. So does Ctrl-J.
Up, Down   Recall earlier input. Ctrl-R searches it.
Esc        Abort the open run.
Ctrl-C     Clear the input; else abort a run that you started here; else leave.
Ctrl-D     Leave. The run goes on."""


class Command(NamedTuple):
    arguments: str
    help: str
    run: Callable[[Invocation, Conversation, str], str] | None  # none for leaving


def parse(line: str) -> tuple[Command, str] | None:
    """The command that `line` calls, and its argument."""
    name, *rest = line.split(maxsplit=1) or [""]
    command = COMMANDS.get(name.lower())
    is_task = name.lower() == "/team" and rest
    return (command, "".join(rest).strip()) if command and not is_task else None


def _help(call: Invocation, conversation: Conversation, argument: str) -> str:
    rows = [(f"{name} {command.arguments}", command.help) for name, command in COMMANDS.items()]
    rows.append(("/NAME [TEXT]", "Call a workflow or a skill."))
    return f"{table(rows[0], rows[1:])}\n\n{_KEYS}"


def _change(conversation: Conversation, changes: Json) -> str:
    conversation.configure(changes)
    when = " The open run keeps its own." if conversation.overview.busy else ""
    said = (f"{name} is now {_value(conversation, name)}" for name in changes)
    return f"The {', '.join(said)}.{when}"


def _value(conversation: Conversation, name: str) -> str:
    spec = conversation.overview.spec
    value = f"{spec.provider}/{spec.model}" if name == "model" else getattr(spec, name)
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _mode(mode: str) -> Callable[[Invocation, Conversation, str], str]:
    def switch(call: Invocation, conversation: Conversation, task: str) -> str:
        said = _change(conversation, {"mode": mode})
        if task:
            conversation.send(task)
        return said

    return switch


def _model(call: Invocation, conversation: Conversation, name: str) -> str:
    if name:
        return _change(conversation, {"model": name})
    return f"The model is {_value(conversation, 'model')}. Change it with /model [PROVIDER/]MODEL."


def _settings(call: Invocation, conversation: Conversation, argument: str) -> str:
    if not argument:
        rows = [(name, _value(conversation, name)) for name in ("cwd", *SETTINGS)]
        return f"{table(rows[0], rows[1:])}\n\nChange one with /settings NAME VALUE."
    name, _, text = argument.partition(" ")
    if (name := name.lower().replace("-", "_")) not in SETTINGS or not (text := text.strip()):
        raise UsageError(f"write /settings NAME VALUE, with one of {', '.join(SETTINGS)}")
    try:
        value = text if name == "model" else msgspec.json.decode(text.lower())
    except msgspec.DecodeError:
        value = text.lower()
    return _change(conversation, {name: value})


def _subcommand(place: str, *flags: str) -> Callable[[Invocation, Conversation, str], str]:
    """Runs a command of the command line on this session. It prints its own report."""

    def run(call: Invocation, conversation: Conversation, argument: str) -> str:
        if not conversation.exists:
            raise UsageError("nothing has run here yet")
        if unknown := set(argument.split()) - set(flags):
            raise UsageError(f"there is no option {min(unknown)!r}: see /help")
        module, _, name = place.partition(":")
        command: click.Command = getattr(importlib.import_module(f"clined.cli.{module}"), name)
        with command.make_context(name, [conversation.id, *argument.split()], obj=call) as context:
            command.invoke(context)
        return ""

    return run


def abort(call: Invocation, conversation: Conversation, argument: str) -> str:
    return "" if conversation.abort(argument or "stopped at a terminal") else "Nothing is running."


HELP = Command("", "Show this.", _help)
COMMANDS = {
    "/help": HELP,
    "/plan": Command("[TASK]", "Investigate without changing files.", _mode("plan")),
    "/act": Command("[TASK]", "Use all tools.", _mode("act")),
    "/model": Command("[MODEL]", "Show or change the model.", _model),
    "/settings": Command("[NAME VALUE]", "Show or change the session's settings.", _settings),
    "/team": Command("[TASK]", "Show the team, or give a task to one.", _subcommand("team:team")),
    "/undo": Command(
        "[--redo] [--force]",
        "Take back the last run's file changes.",
        _subcommand("changes:undo", "--redo", "--force"),
    ),
    "/abort": Command("", "End the open run, and drop the prompts that wait.", abort),
    "/detach": Command("", "Leave. The run goes on.", None),
    "/exit": Command("", "The same.", None),
}
