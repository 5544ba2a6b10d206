"""The flags that shape a run. Each is named after the `RunSpec` field that it sets."""

import math
import os
from typing import Any

import click
import msgspec

from clined.cli.options import together, under
from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.host import environment


class _Amount(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """JSON would turn `nan` and `inf` into null, which lifts a limit."""
        if not math.isfinite(amount := super().convert(value, param, ctx)):
            self.fail(f"{value!r} is not a valid number.", param, ctx)
        return amount


class _Count(click.IntRange):
    name = "whole number"


_ABOVE_ZERO = _Amount(min=0, min_open=True)
_COUNT = _Count(min=1)
_EFFORTS = click.Choice(["none", "low", "medium", "high", "xhigh"])
_COMPACTIONS = click.Choice(["agentic", "basic", "off"])
_SWITCH = {"is_flag": True, "default": None}

_model = under("Model")
_place = under("Workspace")
_leave = under("What the agent may do")
_limit = under("Limits of a run")

run_flags = together(
    _model("-P", "--provider", metavar="ID", help="Model provider."),
    _model("-m", "--model", metavar="ID", help="Model, or PROVIDER/MODEL."),
    _model("-s", "--system", "system_prompt", metavar="TEXT", help="Replace the system prompt."),
    _model("--thinking", type=_EFFORTS, help="Reasoning effort."),
    _model("--compaction", type=_COMPACTIONS, help="How a full context is shortened."),
    _place("-c", "--cwd", metavar="DIR", help="Work in this directory."),
    _place("--worktree", **_SWITCH, help="Work in a new git worktree."),
    _place("--hooks-dir", metavar="DIR", envvar="CLINE_HOOKS_DIR", help="Also run these hooks."),
    _place("--trust", is_flag=True, help="Run the repository's hooks, plugins and servers."),
    _place("--no-workspace-code", is_flag=True, help="Go without them."),
    _leave("-a", "--act", is_flag=True, help="Use all tools."),
    _leave("-p", "--plan", is_flag=True, help="Investigate without changing files."),
    _leave("-y", "--yolo", is_flag=True, help="Act without teams, sub-agents or questions."),
    _leave(
        "--auto-approve",
        type=click.BOOL,
        metavar="true|false",
        help="Run tools without asking.  [default: true]",
    ),
    _leave("--command-permissions", metavar="JSON", help="Which commands may run."),
    _leave("--fail-on-denial", **_SWITCH, help="Exit 1 if any call was refused."),
    _leave("--sandbox", **_SWITCH, help="Let commands write only in the workspace."),
    _leave("--sandbox-network", **_SWITCH, help="Give confined commands the network."),
    _leave("--add-dir", "add_dirs", multiple=True, metavar="DIR", help="Also allow changes here."),
    _leave("--fetch-private", **_SWITCH, help="Fetch from private addresses too."),
    _limit("-t", "--timeout", type=_ABOVE_ZERO, metavar="SECONDS", help="Time, waits included."),
    _limit("--max-cost", type=_ABOVE_ZERO, metavar="USD", help="Cost, sub-agents included."),
    _limit("--max-turns", type=_COUNT, metavar="N", help="Model replies.  [default: 1000]"),
    _limit("--retries", type=_Count(0), metavar="N", help="Mistakes in a row.  [default: 3]"),
    _limit("--max-attempts", type=_COUNT, metavar="N", help="Tries per request.  [default: 16]"),
    _limit(
        "--stall-timeout",
        type=_ABOVE_ZERO,
        metavar="SECONDS",
        help="Silence before a new try.  [default: 300]",
    ),
    _limit("--memory", metavar="SIZE", help="Memory, as in 512M or 4G."),
    _limit("--cpus", type=_Amount(0.01), metavar="N", help="CPU time, in cores."),
    _limit("--max-tasks", type=_COUNT, metavar="N", help="Its tools' processes and threads."),
)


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


def directory(path: str, flag: str | None = "-c") -> str:
    if _is_remote():
        return on_hub(path, flag or "DIR")
    if not os.path.isdir(path := os.path.expanduser(path)) or not os.stat(path).st_nlink:
        other = f"pass another with {flag}" if flag else "name another"
        raise UsageError(f"there is no directory {path!r}: create it, or {other}")
    if environment.as_text(real := os.path.realpath(path)) != real:
        raise UsageError(f"the name of {environment.as_text(real)} is not UTF-8: rename it")
    return real
