"""`clined trust`, and the question that a run asks in its place."""

import os

import click

from clined.cli.flags import directory
from clined.cli.shared import Invocation, complain, shared
from clined.core.errors import UntrustedCodeError, UsageError
from clined.core.messages import Json
from clined.core.spec import RunSpec
from clined.host import settings
from clined.host import trust as records
from clined.host.places import Places
from clined.sdk.text import one_line


def default_places(call: Invocation, folder: str, options: Json | None = None) -> Places:
    """The places of a new run in `folder`."""
    spec = RunSpec().amended(settings.run_defaults(call.paths))
    where = dict.fromkeys(("cwd", "workspace"), directory(folder, None))
    where |= {"hooks_dir": chosen} if (chosen := os.environ.get("CLINE_HOOKS_DIR")) else {}
    return Places(call.paths, spec.amended(where | (options or {})), os.environ)


@click.command()
@click.argument("folder", default=".", metavar="[DIR]")
@click.option("--check", is_flag=True, help="Change nothing. Exit 4 if a file is not trusted.")
@click.option("--revoke", is_flag=True, help="Stop trusting this repository.")
@shared
def trust(call: Invocation, folder: str, check: bool, revoke: bool) -> int:
    """Let a repository's hooks, plugins and MCP servers run, as they are now."""
    if check and revoke:
        raise UsageError("--check and --revoke contradict each other: choose one")
    places = default_places(call, folder, {"workspace_code": True})
    top = places.roots[0]
    if revoke:
        records.revoke(call.paths, top)
        call.report({"repository": top, "files": []}, f"Nothing in {top} is trusted now.")
        return 0
    files = records.fingerprints(places.spec.workspace)
    if files and not check:
        records.grant(call.paths, top, files)
    waiting = records.untrusted(places)
    lines = [
        f"{'not trusted' if name in waiting else 'trusted':11}  {one_line(name, 500)}"
        for name in files
    ]
    call.report(
        {"repository": top, "files": [{"path": n, "trusted": n not in waiting} for n in files]},
        "\n".join(lines) or f"{top} has no hooks, plugins or MCP servers.",
    )
    return UntrustedCodeError.exit_status if waiting else 0


def trusting(options: Json) -> Json:
    """What `--trust` stands for: the code as it is now, and nothing that is written later."""
    if options.get("workspace_code") is False:
        raise UsageError("--trust and --no-workspace-code contradict each other: choose one")
    files = records.fingerprints(options.get("workspace") or directory("."))
    return {"workspace_code": True, "trusted_code": list(files.values())}


def ask_for_trust(call: Invocation, options: Json) -> Json:
    """`options` for a new session, after the person at the terminal has had their say.

    If there is nobody, or they say no, the hub refuses the run.
    """
    places = default_places(call, options["workspace"], options)
    if not (files := records.untrusted(places)):
        return options
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        return options
    import termios

    with open(terminal, "r+b", buffering=0) as person:
        listing = "".join(f"\n  {one_line(name, 500)}" for name in files)
        complain(f"{places.roots[0]} has code that would run as you:{listing}")
        termios.tcflush(terminal, termios.TCIFLUSH)  # what was typed earlier answers nothing
        person.write(b"Trust it? [y]es, [n]o, or run [w]ithout it: ")
        answer = person.readline().strip().lower()
    if answer in (b"y", b"yes"):
        records.grant(call.paths, places.roots[0], files)
    return options | {"workspace_code": False} if answer in (b"w", b"without") else options
