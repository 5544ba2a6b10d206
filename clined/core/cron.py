"""When a schedule's slots fall. Times are Unix milliseconds.

Patterns are matched on the wall clock of the schedule's zone. When the clocks change:

- a time that is skipped falls when it would have without the change, so 02:30 becomes 03:30;
- a time that comes twice counts the first time, unless the pattern matches every hour.
"""

import bisect
import re
from datetime import UTC, datetime, timedelta, tzinfo

from clined.core.errors import ScheduleError
from clined.core.events.schedule import Schedule

_LARGEST_CHANGE = timedelta(hours=2)
_RANDOM = re.compile(r"\br\b", re.I)  # croniter would draw another time at each reading


def zone_named(name: str) -> tzinfo:
    import zoneinfo

    try:
        return UTC if name == "UTC" else zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ScheduleError(
            f"there is no time zone {name[:60]!r}: name one such as Europe/Berlin or UTC"
        ) from None


def check_pattern(pattern: str, now: int) -> None:
    from croniter import CroniterBadDateError, croniter

    shaped = len(pattern.split()) == 5 or pattern.startswith("@")
    if not shaped or _RANDOM.search(pattern) or not croniter.is_valid(pattern):
        raise ScheduleError(
            f"{pattern[:60]!r} is not a cron pattern: give minute, hour, day, month and weekday, "
            'as in "0 9 * * MON-FRI", or @hourly, @daily, @weekly, @monthly or @yearly'
        )
    try:
        _next_match(pattern, UTC, now)
    except CroniterBadDateError:
        raise ScheduleError(f"{pattern!r} names a date that never comes: change it") from None


def next_slot(schedule: Schedule, after: int) -> int | None:
    if schedule.cron_pattern:
        return _next_match(schedule.cron_pattern, zone_named(schedule.timezone), after)
    return schedule.run_at if schedule.run_at and schedule.run_at > after else None


def slots_from(schedule: Schedule, first: int | None, now: int, count: int) -> list[int]:
    """`first`, which may be overdue, and the slots to come after it."""
    slots: list[int] = []
    while first and len(slots) < count:
        slots.append(first)
        first = next_slot(schedule, max(first, now))
    return slots


def latest_slot(schedule: Schedule, due: int, now: int) -> int:
    """The last slot that has come, given that `due` has. It does not visit those between."""

    def is_last(time: int) -> bool:
        return (next_slot(schedule, time) or now + 1) > now

    if is_last(due):
        return due
    minutes = range(due, now + 1, 60_000)
    return minutes[bisect.bisect_left(minutes, True, key=is_last)]


def _next_match(pattern: str, zone: tzinfo, after: int) -> int:
    from croniter import croniter

    moment = datetime.fromtimestamp(after // 1000, UTC)
    # Near a change, a wall time that reads as past may still be to come.
    nearby = (moment - _LARGEST_CHANGE, moment + _LARGEST_CHANGE)
    offset = min(time.astimezone(zone).utcoffset() or timedelta() for time in nearby)
    matches = croniter(pattern, (moment + offset).replace(tzinfo=None))
    hours = matches.expanded[1]
    folds = (0, 1) if hours == ["*"] or len(hours) == 24 else (0,)
    coming: list[int] = []
    while True:
        wall = matches.get_next(datetime)
        times = [int(wall.replace(tzinfo=zone, fold=fold).timestamp()) * 1000 for fold in folds]
        # For a skipped time, the second reading lies before the first, and is no slot.
        coming += [time for time in times if time > after and time >= times[0]]
        if times[0] > after:
            return min(coming)
