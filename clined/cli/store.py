"""`backup`, `restore`, `verify` and `rebuild`. They work on the files, so they need no hub."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path

import apsw
import click

from clined.cli.progress import showing_progress
from clined.cli.shared import Invocation, complain, shared
from clined.cli.times import moment
from clined.core.errors import StoreError, UsageError
from clined.host.paths import Paths
from clined.store import backup as backups
from clined.store import restore as restoring
from clined.store.integrity import Problem
from clined.store.log import Log
from clined.store.progress import Progress
from clined.store.projections import Projections
from clined.store.verify import problems

_MAX_PROBLEMS = 100
_SOUND = "The log and its projections are sound."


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
    if into_folder and not target.is_dir() and (target.exists() or path.endswith(".db")):
        raise UsageError(f"{target} is not a folder: name one, or leave out --keep")
    with contextlib.closing(Log(call.paths.log)) as log, showing_progress() as progress:
        if into_folder:
            made = backups.back_up_into(log, target, call.paths.key, keep, progress)
        else:
            made = backups.back_up(log, target, progress)
    lines = [f"Backed up {made.events:,} events ({made.bytes / 1e6:,.1f} MB) to {made.path}"]
    call.report(made, "\n".join(lines + [f"Removed {path}" for path in made.removed]))


@click.command()
@click.argument("path")
@click.option("--until", metavar="TIME|SEQUENCE", help="Leave out what happened after this.")
@shared
def restore(call: Invocation, path: str, until: str | None) -> None:
    """Replace the log by a backup, or by a folder's newest. This stops the hub."""
    from clined.cli.hub import stop_hub
    from clined.host.systemd import manager
    from clined.hub.vault import Vault

    source, cut = _backup_at(Path(path).expanduser().resolve()), restoring.Cut()
    if until is not None:
        by_number = until.isascii() and until.isdigit()
        cut = restoring.Cut(int(until[:20])) if by_number else restoring.Cut(time=moment(until))

    def make_way() -> None:
        managed = manager.serves(call.paths)
        if managed:
            manager.stop()  # and its sockets, or a client would start it again
        if managed or stop_hub(call.paths, "pause"):
            complain("stopped the hub; `clined hub start` starts it again")

    with showing_progress() as progress:
        restored = restoring.restore(source, call.paths.data, cut, progress, make_way)
    Vault(call.paths).discard_runs()
    with _projections(call.paths) as (projections, progress):
        projections.rebuild(progress)
    lines = [f"Restored {restored.events:,} events from {source}"]
    lines += [f"The replaced log is kept as {restored.replaced}"] if restored.replaced else []
    lines += [f"Interrupted, and continued by --id: {name}" for name in restored.interrupted]
    call.report(restored, "\n".join(lines))


def _backup_at(path: Path) -> Path:
    if path.is_file():
        return path
    series = list(backups.dated(path).values()) if path.is_dir() else []
    if len(series) != 1:
        what = "backups of several data folders" if series else "no backup"
        raise UsageError(f"found {what} at {path}: name a file that `clined backup` wrote")
    return series[0][-1]


@contextlib.contextmanager
def _projections(paths: Paths) -> Iterator[tuple[Projections, Progress]]:
    _require_log(paths)
    try:
        with contextlib.closing(Projections(paths.data)) as opened, showing_progress() as progress:
            yield opened, progress
    except apsw.Error as error:
        cure = "see that there is room there and in the temporary folder"
        raise StoreError(f"cannot work on {paths.data} ({error}): {cure}") from error


@click.command()
@shared
def verify(call: Invocation) -> int:
    """Look for damage in the log and the projections. This changes nothing."""
    with _projections(call.paths) as (projections, progress):
        found = list(itertools.islice(problems(projections, progress), _MAX_PROBLEMS))
    lines = [problem.message for problem in found]
    cures = dict.fromkeys(map(_cure, found))
    call.report({"ok": not found, "problems": found}, "\n".join([*lines, *cures]) or _SOUND)
    return int(bool(found))


def _cure(problem: Problem) -> str:
    if problem.kind == "projection":
        return "The log is sound: `clined rebuild` mends this."
    if problem.session_id:
        return f"Restore a backup, or run `clined history delete {problem.session_id}`."
    return "Restore a backup: `clined restore PATH`."


@click.command()
@shared
def rebuild(call: Invocation) -> None:
    """Remake the indexes and snapshots from the log, while runs go on."""
    with _projections(call.paths) as (projections, progress):
        projections.rebuild(progress)
        files = [str(projection.path) for projection in projections.databases]
    call.report({"rebuilt": files}, "Rebuilt the indexes and snapshots.")
