"""Moments and spans of time, as people type and read them."""

import re
from datetime import datetime

from clined.core.errors import UsageError
from clined.core.ids import now_ms

_SPAN = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw]?)")
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def seconds(text: str) -> float:
    if not (span := _SPAN.fullmatch(text.strip().lower())):
        raise UsageError(f"{text[:40]!r} is not a span of time: write it as 90s, 15m, 6h or 2d")
    return float(span[1]) * _SECONDS[span[2]]


def moment(text: str) -> int:
    """Unix milliseconds, from an age or an ISO 8601 time, which is local unless it says not."""
    # An age needs its unit, in lower case: `prune` must not take 30 for seconds or 6M for minutes.
    if (age := _SPAN.fullmatch(text.strip())) and age[2]:
        return max(now_ms() - int(seconds(text) * 1000), 0)
    try:
        return max(int(datetime.fromisoformat(text.strip()).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text[:40]!r} is not a time: give an age such as 12h or 30d, or 2030-01-31T09:00"
        ) from None


def local_minute(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")
