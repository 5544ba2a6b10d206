"""Moments as people type them."""

import re
from datetime import datetime

from clined.core.errors import UsageError
from clined.core.ids import now_ms

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def moment(text: str) -> int:
    """Unix milliseconds, from an age or an ISO 8601 time, which is local unless it says not."""
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip()):
        return max(now_ms() - int(float(age[1]) * _SECONDS[age[2]] * 1000), 0)
    try:
        return max(int(datetime.fromisoformat(text.strip()).timestamp() * 1000), 0)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{text[:40]!r} is not a time: give an age such as 12h or 30d, or 2030-01-31T09:00"
        ) from None


def local_minute(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M")
