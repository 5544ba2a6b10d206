"""`diff` and `undo`: what a session's runs did to the files of a git workspace."""

import base64
import sys

import click

from clined.cli.shared import Invocation, complain, print_json, shared
from clined.core.ids import new_id
from clined.core.messages import Json
from clined.host.environment import of_client
from clined.sdk.text import visible


def _ask(call: Invocation, command: str, session: str, **fields: object) -> Json:
    with call.connect() as client:
        session_id = client.resolve(session)
        return client.call(command, sessionId=session_id, environment=of_client(), **fields)


def _warn_of_left_out(run: Json) -> None:
    if missed := run["leftOut"]:
        more = f" and {len(missed) - 5:,} more" if missed[5:] else ""
        complain(f"left out, as too big or changed after the run: {', '.join(missed[:5])}{more}")


@click.command()
@click.argument("session")
@shared
def diff(call: Invocation, session: str) -> None:
    """Show what a session's runs changed, as a patch."""
    reply, patches = _ask(call, "session.diff", session), b""
    for run in reply["runs"]:
        _warn_of_left_out(run)
        patches += base64.b64decode(run.get("diffBase64", "")) or run["diff"].encode()
    if call.json:
        print_json(reply)
    elif not patches:
        complain("no changes are recorded: there were none, or the workspace has no checkpoints")
    elif sys.stdout.isatty():
        print(visible(patches.decode(errors="replace").replace("\r\n", "\n")), end="")
    else:
        sys.stdout.buffer.write(patches)


@click.command()
@click.argument("session")
@click.option("--redo", is_flag=True, help="Take back the last undo.")
@click.option(
    "--force", is_flag=True, help="Also drop later edits that clash. They can be had back."
)
@shared
def undo(call: Invocation, session: str, redo: bool, force: bool) -> None:
    """Take back the file changes of a session's last run. Again, for the run before."""
    report = _ask(call, "session.undo", session, redo=redo, force=force, undoId=new_id("un"))
    _warn_of_left_out(report)
    done = "Redone." if redo else f"Undone. `clined undo --redo {session}` takes that back."
    call.report(report, "\n".join([*report["files"], done]))
