"""`import`. It writes to the log as a local run does, so it needs no hub and disturbs none."""

import contextlib
import os
from pathlib import Path

import apsw
import click

from clined.cli.importing.importer import Importer, Report
from clined.cli.importing.source import Source
from clined.cli.progress import showing_progress
from clined.cli.shared import Invocation, shared
from clined.core.errors import StoreError
from clined.store.projections import Projections


@click.command("import")
@click.argument("folder", required=False)
@click.option("--dry-run", is_flag=True, help="Only say what would be imported.")
@shared
def import_(call: Invocation, folder: str | None, dry_run: bool) -> int:
    """Bring in Cline's sessions, teams and schedules. Its files are only read.

    FOLDER is Cline's home or data folder, if that is not the one that clined uses.
    """
    paths = call.paths
    source = Source(Path(folder).expanduser(), {}) if folder else Source(paths.data, os.environ)
    try:
        with (
            contextlib.closing(source),
            contextlib.closing(Projections(paths.data)) as projections,
            showing_progress() as progress,
        ):
            report = Importer(source, paths, projections.log, dry_run=dry_run).run(progress)
            projections.index.advance(progress)
            projections.catch_up()
    except apsw.Error as error:
        cure = "see that there is room, and import again for the rest"
        raise StoreError(f"cannot write to {paths.data} ({error}): {cure}") from error
    call.report(report, _in_words(report))
    return int(any(skip.unreadable for skip in report.skipped))


def _in_words(report: Report) -> str:
    counts = (
        f"{len(ids):,} {noun}{'s' * (len(ids) != 1)}"
        for noun, ids in (
            ("session", report.sessions),
            ("child session", report.children),
            ("team", report.teams),
            ("schedule", report.schedules),
        )
    )
    verb = "Would import" if report.dry_run else "Imported"
    lines = [f"{verb} {', '.join(counts)} from {report.source}"]
    if report.already_imported:
        lines.append(f"Imported before: {report.already_imported:,}")
    lines += [f"Skipped {skip.kind} {skip.id}: {skip.reason}" for skip in report.skipped]
    if report.schedules:
        lines.append("Schedules come paused. Pause one in Cline, then `clined schedule resume ID`.")
    return "\n".join(lines)
