"""Reading schedules from the log, at a cost that does not grow with their past.

All definitions share one stream. Each schedule's executions have a stream of their own, on which
the fold is noted every few events.
"""

import heapq
from collections.abc import Iterable, Iterator

from clined.core import schedule as fold
from clined.core.events import Event, Record
from clined.core.events.schedule import Execution, ExecutionQueued, Progress, ProgressNoted
from clined.store.database import scalar
from clined.store.log import COLUMNS, END, Log, record_from

DEFINITIONS = "schedule:definitions"
NOTE_EVERY = 16

_PAGE = 20


def stream_of(schedule_id: str) -> str:
    return f"schedule:{schedule_id}"


def newest_first(log: Log, stream: str) -> Iterator[Record]:
    sql = (
        f"SELECT {COLUMNS} FROM events WHERE stream = ? AND sequence < ?"
        f" ORDER BY sequence DESC LIMIT {_PAGE}"
    )
    before = END
    while page := log.db.execute(sql, (stream, before)).fetchall():
        for record in map(record_from, page):
            before = record.sequence
            yield record


def next_of_kinds(log: Log, kinds: Iterable[type[Event]], after: int, until: int) -> int | None:
    """The sequence of the first such event on any stream."""
    tags = ", ".join(f"'{kind.__struct_config__.tag}'" for kind in kinds)
    sql = f"SELECT min(sequence) FROM events WHERE sequence BETWEEN ? AND ? AND kind IN ({tags})"
    sequence: int | None = scalar(log.db, sql, after + 1, until)
    return sequence


def read_progress(log: Log, schedule_id: str) -> tuple[Progress, int]:
    """The fold, and how many events have come since it was last noted."""
    progress, later = Progress(), []
    for record in newest_first(log, stream_of(schedule_id)):
        if isinstance(record.event, ProgressNoted):
            progress = record.event.progress
            break
        if isinstance(record.event, fold.ExecutionEvent):
            later.append(record.event)
    for event in reversed(later):
        fold.apply(progress, event)
    return progress, len(later)


def queued_data(log: Log, execution: Execution) -> str:
    events = (record.event for record in newest_first(log, stream_of(execution.schedule_id)))
    return next(
        event.data
        for event in events
        if isinstance(event, ExecutionQueued)
        and event.execution.execution_id == execution.execution_id
    )


def executions(log: Log, schedule_ids: Iterable[str]) -> Iterator[Execution]:
    """Each execution as it stands, the one that changed last first."""
    streams = [newest_first(log, stream_of(schedule_id)) for schedule_id in schedule_ids]
    seen: set[str] = set()
    for record in heapq.merge(*streams, key=lambda record: -record.sequence):
        event = record.event
        if isinstance(event, fold.ExecutionEvent) and event.execution.execution_id not in seen:
            seen.add(event.execution.execution_id)
            yield event.execution
