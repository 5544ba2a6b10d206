"""`diff` and `undo`: what a session's runs did to the files of a git workspace."""

import os
import sys

import click

from clined.cli.shared import Invocation, complain, print_json, shared
from clined.core.errors import BusyError, GitError
from clined.core.events.run import RunEnded
from clined.host.checkpoints import reverting
from clined.host.checkpoints.checkpoint import Checkpoint
from clined.host.checkpoints.states import Change
from clined.host.environment import as_text
from clined.host.git import Git
from clined.sdk.text import visible
from clined.sdk.watch import SessionWatch


def _open(call: Invocation, session: str) -> tuple[str, bool, list[Checkpoint]]:
    """The session's id, whether it is at work, and its checkpoints, sealed if it is not."""
    with call.connect() as client:
        session_id = client.resolve(session)
        found = Checkpoint.all_of(call.paths, session_id, lambda top: Git(top, os.environ))
        status = client.call("session.get", sessionId=session_id)["session"]["status"]
        if unsealed := {c.run_id: c for c in found if not c.record.changes}:
            watch = SessionWatch(client, session_id, 0, follow=False)
            while not watch.done:
                record = watch.next()
                if record and isinstance(end := record.event, RunEnded) and end.run_id in unsealed:
                    unsealed[end.run_id].seal(record.time)
    return session_id, status in ("running", "pending"), found


def _names(names: list[bytes]) -> list[str]:
    return [name.decode(errors="replace") for name in names]


def _missed(change: Change) -> list[str]:
    if missed := _names(sorted(change.before.missed | change.after.missed)):
        more = f" and {len(missed) - 5:,} more" if missed[5:] else ""
        complain(f"left out, as too big or changed after the run: {', '.join(missed[:5])}{more}")
    return missed


@click.command()
@click.argument("session")
@shared
def diff(call: Invocation, session: str) -> None:
    """Show what a session's runs changed, as a patch."""
    session_id, _, checkpoints = _open(call, session)
    runs, patches = [], b""
    for checkpoint in (c for c in checkpoints if not c.undone):
        change = checkpoint.so_far()
        missed = _missed(change)
        patches += (patch := reverting.patch(checkpoint.tree, change))
        if call.json and patch:
            files = _names(reverting.differing(checkpoint.tree, change))
            text = patch.decode(errors="replace")
            runs.append(
                {"runId": checkpoint.run_id, "files": files, "leftOut": missed, "diff": text}
            )
    if call.json:
        print_json({"sessionId": session_id, "runs": runs})
    elif not patches:
        complain("no changes are recorded: checkpoints are taken only in git workspaces")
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
    session_id, busy, checkpoints = _open(call, session)
    if busy:
        raise BusyError(f"session {session_id} is at work: wait for it, or `clined abort` it")
    if redo:
        checkpoints.sort(key=lambda checkpoint: checkpoint.record.updated)
    for checkpoint in reversed(checkpoints):
        if checkpoint.undone != redo:
            continue
        missed = _missed(checkpoint.so_far())
        if reverting.differing(checkpoint.tree, checkpoint.so_far()):
            files = list(map(as_text, checkpoint.reverse(force=force)))
            report = {"sessionId": session_id, "runId": checkpoint.run_id, "files": files}
            done = "Redone." if redo else f"Undone. `clined undo --redo {session}` takes that back."
            call.report(report | {"leftOut": missed}, "\n".join([*files, done]))
            return
    raise GitError(f"session {session_id} has no changes to {'redo' if redo else 'undo'}")
