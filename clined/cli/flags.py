"""The flags that shape a run. Each is named after the `RunSpec` field that it sets."""

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

import click
import msgspec

from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.host import environment

F = TypeVar("F", bound=Callable[..., Any])

_ABOVE_ZERO = click.FloatRange(min=0, min_open=True)
_switch = functools.partial(click.option, is_flag=True, default=None)

_FLAGS = [
    click.option("-P", "--provider", metavar="ID", help="Model provider."),
    click.option("-m", "--model", metavar="ID", help="Model, or PROVIDER/MODEL."),
    click.option(
        "-s", "--system", "system_prompt", metavar="TEXT", help="Replace the system prompt."
    ),
    click.option(
        "--thinking",
        type=click.Choice(["none", "low", "medium", "high", "xhigh"]),
        help="Reasoning effort.",
    ),
    click.option(
        "--compaction",
        type=click.Choice(["agentic", "basic", "off"]),
        help="How a full context is shortened.",
    ),
    click.option("-c", "--cwd", metavar="DIR", help="Work in this directory."),
    _switch("--worktree", help="Work in a new git worktree."),
    click.option("--hooks-dir", metavar="DIR", envvar="CLINE_HOOKS_DIR", help="More hooks."),
    click.option("--trust", is_flag=True, help="Run the repository's hooks, plugins and servers."),
    click.option("--no-workspace-code", is_flag=True, help="Go without them."),
    click.option("-a", "--act", is_flag=True, help="All tools. This is the default mode."),
    click.option("-p", "--plan", is_flag=True, help="Investigate without changing files."),
    click.option("-y", "--yolo", is_flag=True, help="Act without teams, sub-agents or questions."),
    click.option(
        "--auto-approve",
        type=click.BOOL,
        metavar="true|false",
        help="Run tools without asking.  [default: true]",
    ),
    click.option("--command-permissions", metavar="JSON", help="Which commands may run."),
    _switch("--fail-on-denial", help="Exit 1 if any call was refused."),
    _switch("--sandbox", help="Let commands write only in the workspace."),
    _switch("--sandbox-network", help="Give confined commands the network."),
    click.option(
        "--add-dir", "add_dirs", multiple=True, metavar="DIR", help="Also allow changes here."
    ),
    _switch("--fetch-private", help="Let the agent fetch from private addresses."),
    click.option(
        "-t", "--timeout", type=_ABOVE_ZERO, metavar="SECONDS", help="End the run after this long."
    ),
    click.option(
        "--retries",
        type=click.IntRange(min=0),
        metavar="N",
        help="End it at N invalid calls in a row.  [default: 3]",
    ),
    click.option(
        "--max-turns",
        type=click.IntRange(min=1),
        metavar="N",
        help="End it after N turns.  [default: 1000]",
    ),
    click.option(
        "--max-attempts",
        type=click.IntRange(min=1),
        metavar="N",
        help="End it when a model call has failed N times.  [default: 16]",
    ),
    click.option(
        "--stall-timeout",
        type=_ABOVE_ZERO,
        metavar="SECONDS",
        help="Retry a model call that is silent this long.  [default: 300]",
    ),
    click.option("--max-cost", type=_ABOVE_ZERO, metavar="USD", help="End it at this cost."),
    click.option("--memory", metavar="SIZE", help="Limit its memory, as in 512M or 4G."),
    click.option("--cpus", type=click.FloatRange(min=0.01), metavar="N", help="Limit its CPU use."),
    click.option(
        "--max-tasks",
        type=click.IntRange(min=1),
        metavar="N",
        help="Limit its tools' processes and threads.",
    ),
]


def run_flags(function: F) -> F:
    for add in reversed(_FLAGS):
        function = add(function)
    return function


def run_options(flags: Json, *, new_session: bool) -> Json:
    """The options that `run_flags` stand for. Only what was given is in them."""
    options = {name: value for name, value in flags.items() if value is not None}
    modes = [mode for mode in ("plan", "yolo", "act") if options.pop(mode, False)]
    if "plan" in modes and len(modes) > 1:
        raise UsageError(f"--plan and --{modes[1]} contradict each other: choose one")
    if modes:
        options["mode"] = modes[0]
    if new_session or "cwd" in options:
        options["cwd"] = options["workspace"] = directory(options.get("cwd", "."))
    if folders := options.pop("add_dirs", ()):
        options["add_dirs"] = [directory(folder, "--add-dir") for folder in folders]
    if "command_permissions" in options:
        from clined.host.permissions import parse_policy

        text = environment.as_text(options["command_permissions"])
        policy = parse_policy(text, "--command-permissions")
        options["command_permissions"] = msgspec.to_builtins(policy)
    if "hooks_dir" in options:
        options["hooks_dir"] = on_hub(options["hooks_dir"], "--hooks-dir")
    if options.pop("no_workspace_code", False):
        options["workspace_code"] = False
    if options.pop("trust", False):
        if _is_remote():
            raise UsageError("--trust cannot see a remote hub's files: run `clined trust` there")
        from clined.cli.trust import trusting

        options |= trusting(options)
    if options.get("provider") == "script" and "model" in options and not _is_remote():
        options["model"] = os.path.abspath(options["model"])
        if not os.path.isfile(options["model"]):
            raise UsageError(f"there is no script at {options['model']}: pass its path with -m")
    texts = {
        name: environment.as_text(value)
        for name, value in options.items()
        if isinstance(value, str)
    }
    return options | texts | ({} if _is_remote() else {"umask": environment.umask()})


def _is_remote() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.obj.is_remote)


def on_hub(path: str, flag: str) -> str:
    """An absolute path on the hub's machine. This one's directory and home count only here."""
    if not _is_remote():
        return os.path.realpath(os.path.expanduser(path))
    if not os.path.isabs(path):
        raise UsageError(f"with --remote, name an absolute directory on the hub's machine ({flag})")
    return path


def directory(path: str, flag: str = "-c") -> str:
    if _is_remote():
        return on_hub(path, flag)
    if not os.path.isdir(path := os.path.expanduser(path)) or not os.stat(path).st_nlink:
        raise UsageError(f"there is no directory {path!r}: create it, or pass another with {flag}")
    return os.path.realpath(path)
