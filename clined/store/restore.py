"""Puts a backup in the log's place.

The new log is made and checked to one side, so a refused restore changes nothing. It takes the
old one's place in one step, and the old one is kept. What the backup had in flight may have gone
on after it was taken, so none of it starts again by itself.
"""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import apsw
from msgspec import Struct, structs

from clined.core import endings
from clined.core.errors import BusyError, DamagedLogError, StoreError, UsageError
from clined.core.events import Event
from clined.core.events.log import STREAM, LogRestored
from clined.core.events.run import ApprovalResolved, SpokeDetached, ToolFinished
from clined.core.events.session import PromptWithdrawn
from clined.core.ids import now_ms
from clined.core.session import Session
from clined.store import database, layout
from clined.store.backup import copy_log, open_backup, stamp
from clined.store.database import scalar, transaction
from clined.store.files import flush
from clined.store.integrity import log_problems
from clined.store.locks import LogLocks
from clined.store.log import TOMBSTONE, Draft, Log
from clined.store.progress import Progress
from clined.store.projections import Projections

_STAGING = "restoring"
_MAYBE_RUN = (
    "The session was restored from a backup taken before this call, so it may or may not have "
    "run. Check the current state before you repeat it."
)


class Cut(Struct, frozen=True):
    """Where to end the restored log: after an event, or at a time in Unix milliseconds."""

    sequence: int | None = None
    time: int | None = None


class Restored(Struct, rename="camel"):
    events: int
    last_sequence: int
    interrupted: list[str]
    replaced: str | None = None


def restore(
    source: Path, data: Path, cut: Cut, progress: Progress, make_way: Callable[[], None]
) -> Restored:
    """`make_way` is called once the backup has proved sound, to stop whoever has the log open."""
    staging, target = data / _STAGING, data / layout.LOG
    with contextlib.ExitStack() as cleanups:
        backup = cleanups.enter_context(contextlib.closing(open_backup(source)))
        locks = cleanups.enter_context(contextlib.closing(LogLocks(target)))
        if not locks.claim(STREAM):
            raise BusyError(f"{target} is being restored already")
        shutil.rmtree(staging, ignore_errors=True)
        cleanups.callback(shutil.rmtree, staging, ignore_errors=True)
        try:
            copy_log(backup, staging / layout.LOG, progress)
            backup.close()  # it may be the log itself
            with contextlib.closing(Projections(staging)) as staged:
                highest = staged.log.head()
                last = _cut(staged.log, cut)
                _check(staged.log, progress)
                staged.index.advance(progress)
                make_way()
                if not locks.monopolise():
                    raise BusyError(
                        f"another clined process has {target} open: let it end, then try again"
                    )
                restored = _seal(staged, last, max(highest, _settle(target)))
                if not database.shrink(staged.log.db):
                    raise StoreError(f"cannot write to {staging}: make room, then try again")
        except apsw.Error as error:
            raise StoreError(f"cannot restore {source} ({error}): nothing was changed") from error
        for projection in staged.databases:
            database.remove(data / projection.path.relative_to(staging))
        restored.replaced = _swap(staged.log.path, target)
    return restored


def _check(log: Log, progress: Progress) -> None:
    if problem := next(log_problems(log.db, progress), None):
        cure = "use another backup" + (", or an earlier --until" if problem.sequence else "")
        raise DamagedLogError(f"nothing was restored, because {problem.message}: {cure}")


def _seal(staged: Projections, last: int, used: int) -> Restored:
    """End what was in flight and mark the restore, above every sequence that was ever `used`."""
    events, active, now = staged.log.count(), staged.index.active(), now_ms()
    drafts = [Draft(s.id, event, now) for s in active for event in _interruption(s)]
    staged.log.append([*drafts, Draft(STREAM, LogRestored(last), now)], after=used)
    return Restored(events, last, [session.id for session in active if session.busy])


def _cut(log: Log, cut: Cut) -> int:
    """Drop the events after `cut`, but for tombstones, and return the last that is before it."""
    bound = log.head() if cut.sequence is None else min(cut.sequence, log.head())
    if cut.time is not None:
        later = scalar(log.db, "SELECT min(sequence) FROM events WHERE time > ?", cut.time)
        bound = later - 1 if later else bound
    last = scalar(log.db, "SELECT max(sequence) FROM events WHERE sequence <= ?", bound) or 0
    if last < log.head():
        if not last:
            raise UsageError("the backup has no event as early as that: give a later --until")
        sql = "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'"
        with transaction(log.db):
            triggers = log.db.execute(sql).fetchall()
            for name, _ in triggers:
                log.db.execute(f'DROP TRIGGER "{name}"')
            log.db.execute("DELETE FROM events WHERE sequence > ? AND kind <> ?", (last, TOMBSTONE))
            for _, definition in triggers:
                log.db.execute(str(definition))
    return last


def _interruption(session: Session) -> Iterator[Event]:
    yield from map(PromptWithdrawn, session.queue)
    for approval_id in session.relayed:
        yield ApprovalResolved(approval_id, approved=False, cancelled=True, relayed=True)
    if session.spoke:
        yield SpokeDetached("paused")
    if session.run:
        ending = endings.interrupted("the log was restored from a backup")
        for event in endings.closing(session.run, ending, session.updated):
            unstarted = isinstance(event, ToolFinished) and event.error == endings.NOT_RUN
            yield structs.replace(event, error=_MAYBE_RUN) if unstarted else event


def _settle(log: Path) -> int:
    """Move the old log's WAL into its file, as far as damage allows. Gives its last sequence."""
    with (
        contextlib.suppress(apsw.Error),
        contextlib.closing(apsw.Connection(str(log), flags=apsw.SQLITE_OPEN_READWRITE)) as db,
    ):
        return int(scalar(db, "SELECT max(sequence) FROM events") or 0)
    return 0


def _swap(new: Path, target: Path) -> str | None:
    kept = target.with_name(f"replaced-{stamp()}.db")
    with contextlib.suppress(FileNotFoundError):
        os.link(target, kept)
    with contextlib.suppress(FileNotFoundError):
        os.rename(f"{target}-wal", f"{kept}-wal")
    Path(f"{target}-shm").unlink(missing_ok=True)
    flush(target.parent)  # the old WAL must never be found beside the new log
    flush(new)
    new.replace(target)
    flush(target.parent)
    return str(kept) if kept.exists() else None
