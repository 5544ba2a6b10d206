"""`backup`, `restore`, `verify` and `rebuild`. They work on the files, so they need no hub."""

import contextlib
from pathlib import Path

import click

from clined.cli.progress import showing_progress
from clined.cli.shared import Invocation, shared
from clined.core.errors import UsageError
from clined.host.paths import Paths
from clined.store import backup as backups
from clined.store.log import Log


def _require_log(paths: Paths) -> None:
    if not paths.log.exists():
        raise UsageError(f"there is no log at {paths.log}: run something first, or pass --data-dir")


@click.command()
@click.argument("path")
@click.option(
    "--keep", type=click.IntRange(min=1), metavar="N", help="Keep the folder's N newest backups."
)
@shared
def backup(call: Invocation, path: str, keep: int | None) -> None:
    """Copy the log to a file, or to a dated file in a folder, while runs go on."""
    _require_log(call.paths)
    target = Path(path).expanduser().resolve()
    into_folder = keep or path.endswith("/") or target.is_dir()
    if into_folder and target.exists() and not target.is_dir():
        raise UsageError(f"{target} is not a folder: name one, or leave out --keep")
    with contextlib.closing(Log(call.paths.log)) as log, showing_progress() as progress:
        if into_folder:
            made = backups.back_up_into(log, target, call.paths.key, keep, progress)
        else:
            made = backups.back_up(log, target, progress)
    lines = [f"Backed up {made.events:,} events ({made.bytes / 1e6:,.1f} MB) to {made.path}"]
    call.report(made, "\n".join(lines + [f"Removed {path}" for path in made.removed]))
