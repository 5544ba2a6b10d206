"""Checks a data folder: the log, and then each projection against one made afresh.

It changes nothing, and a hub may go on working: the projections are copied first, and all are
then brought to one state of the log, which a read transaction holds still.
"""

import contextlib
import hashlib
from collections.abc import Iterator

import apsw

from clined.store.database import held_still, scalar
from clined.store.index import Index
from clined.store.integrity import Problem, file_problems, log_problems
from clined.store.log import TOMBSTONE
from clined.store.progress import Progress
from clined.store.projection import DAMAGE, Projection
from clined.store.projections import Projections


def problems(projections: Projections, progress: Progress) -> Iterator[Problem]:
    log = projections.log
    with contextlib.ExitStack() as cleanups:
        copies, found = {}, []
        for projection in projections.databases:
            try:
                if copy := projection.copied():
                    copies[projection] = cleanups.enter_context(contextlib.closing(copy))
            except DAMAGE as error:
                found.append(_problem(projection, f"is damaged ({error})"))
        with held_still(log.db):
            sound = True
            for problem in log_problems(log.db, progress):
                sound = False
                yield problem
            if not sound:
                return  # there is nothing to hold the projections against
            yield from found
            head, stale = log.head(), []
            for projection, copy in copies.items():
                with contextlib.closing(projection.remade(progress)) as fresh:
                    if fault := _fault(copy, fresh):
                        yield _problem(projection, fault)
                    elif isinstance(copy, Index) and isinstance(fresh, Index):
                        stale = list(_stale_snapshots(projections, copy, fresh, progress))
    for session_id, fault in stale:
        if log.last(session_id, TOMBSTONE) <= head:  # or it was erased while this looked
            yield Problem(
                "projection", f"{projections.snapshots.path(session_id)} {fault}", session_id
            )


def _problem(projection: Projection, fault: str) -> Problem:
    return Problem("projection", f"{projection.path} {fault}")


def _fault(copy: Projection, fresh: Projection) -> str | None:
    try:
        if damage := file_problems(copy.db):
            return f"is damaged ({damage[0]})"
        if not copy.fits_log():
            return None  # whoever opens it next remakes it
        copy.check()
        copy.advance()
        sql = "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"
        tables = {name for (name,) in fresh.db.execute(sql) if not name.startswith("sqlite_")}
        for table in sorted(tables - {"cursor", *fresh.chores}):
            if _digest(copy.db, table) != _digest(fresh.db, table):
                return f"does not agree with the log, in its table {table}"
    except DAMAGE as error:
        return f"is damaged ({error})"
    return None


def _digest(db: apsw.Connection, table: str) -> int:
    """A sum, so that the order of the rows does not count."""
    rows = db.execute(f'SELECT * FROM "{table}"')
    return sum(int.from_bytes(hashlib.blake2b(repr(row).encode()).digest()) for row in rows)


def _stale_snapshots(
    projections: Projections, copy: Index, fresh: Index, progress: Progress
) -> Iterator[tuple[str, str]]:
    """`fresh` has every snapshot still to write, and `copy` those that truly are."""
    snapshots, head = projections.snapshots, projections.log.head()
    total = fresh.count_snapshots_due()
    for done, (session_id, due) in enumerate(fresh.db.execute("SELECT * FROM snapshots_due")):
        progress("checking snapshots", done, total)
        if scalar(copy.db, "SELECT 1 FROM snapshots_due WHERE id = ?", session_id):
            continue
        content, sequence = snapshots.read(session_id)
        written = sequence or 0
        if written <= head and content != snapshots.render(session_id, max(written, due)):
            yield session_id, "is missing" if content is None else "does not agree with the log"
