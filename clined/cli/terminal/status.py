"""The terminal's words about a session's state."""

import os

from clined.core.messages import Usage, dollars
from clined.core.spec import RunSpec
from clined.protocol.overview import Overview
from clined.sdk.describe import duration
from clined.sdk.text import one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LISTED = 3


def model_name(spec: RunSpec) -> str:
    return os.path.basename(spec.model) if spec.provider == "script" else spec.model


def status_parts(overview: Overview, others: str) -> list[str]:
    """The mode comes first. While a run is open, the settings are that run's."""
    spec = overview.running or overview.spec
    parts = [spec.mode, one_line(model_name(spec), 40), *_spent(overview.usage)]
    return [*parts, f"also here: {one_line(others, 60)}"] if others else parts


def activity(overview: Overview, now: int) -> str:
    elapsed = f" {duration(max(now - overview.started, 0))}" if overview.running else ""
    return f"{_SPINNER[now // 100 % len(_SPINNER)]} working{elapsed}"


def queue_lines(overview: Overview, width: int) -> list[str]:
    lines = [one_line(f"waiting: {text}", width) for text in overview.waiting[:_LISTED]]
    more = len(overview.waiting) - _LISTED
    return [*lines, f"… and {more} more"] if more > 0 else lines


def _spent(usage: Usage) -> list[str]:
    cost = dollars(usage.cost, usage.unpriced, places=2 if usage.cost >= 1 else 4)
    tokens = f"{_short(usage.input)} in, {_short(usage.output)} out"
    return [tokens, "cost unknown" if cost == "unknown" else cost]


def _short(count: int) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1e3:.1f}k" if count < 999_950 else f"{count / 1e6:.1f}M"
