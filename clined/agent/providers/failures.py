"""Sorts what providers report into: try again, shorten the context, or give up."""

import email.utils
import math
import re
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from clined.core.errors import ContextOverflowError, ModelError, TransientModelError

_OVERFLOW = re.compile(
    r"(prompt|input) is too long|context_length_exceeded|maximum (context|model) length"
    r"|exceed\w*[ _](the )?(\w+ )?context[ _](size|window|limit|length)"
    r"|context (size|length) (has been exceeded|of only)|greater than the context length",
    re.I,
)
_OUT_OF_CREDIT = re.compile(r"insufficient_quota|billing_error")
# The kinds of error, named in a stream that began well, that a second attempt would meet too.
_LASTING = re.compile(
    r"invalid_request|authentication|permission|not_found|validation|accessDenied", re.I
)
_LONGEST_MESSAGE = 1000


def from_response(status: int, headers: Mapping[str, str], body: bytes) -> ModelError:
    try:
        report = msgspec.json.decode(body)
    except (msgspec.DecodeError, UnicodeDecodeError):
        report = body.decode(errors="replace")
    text = f"The provider answered {status}: {_message(report)}."
    if status == 401:
        return ModelError(f"{text} Check the key, and set another with `clined auth`.")
    if status == 413 or (status != 429 and _OVERFLOW.search(str(report))):
        return ContextOverflowError(text)
    advice = headers.get("x-should-retry")
    transient = advice == "true" or (advice != "false" and _may_pass(status))
    if transient and not _OUT_OF_CREDIT.search(str(report)):
        return TransientModelError(text, _retry_after(headers))
    return ModelError(text)


def from_stream(report: Any) -> ModelError:
    text = f"The provider reported an error: {_message(report)}."
    fields = report if isinstance(report, dict) else {}
    code, kind = fields.get("code"), str(fields.get("type"))
    if _OVERFLOW.search(str(report)):
        return ContextOverflowError(text)
    transient = _may_pass(code) if isinstance(code, int) else not _LASTING.search(kind)
    if transient and not _OUT_OF_CREDIT.search(str(report)):
        return TransientModelError(text)
    return ModelError(text)


def _may_pass(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _message(report: Any) -> str:
    """Google wraps an error in a list, most others in `error`, and Amazon in nothing."""
    if isinstance(report, list) and report:
        return _message(report[0])
    if isinstance(report, dict):
        for name in ("message", "Message", "error", "detail"):
            if report.get(name):
                return _message(report[name])
    return " ".join(str(report).split())[:_LONGEST_MESSAGE].rstrip(".") or "no reason given"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        try:
            if not math.isnan(seconds := float(headers.get(name, "")) * unit):
                return seconds
        except ValueError:
            continue
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    return email.utils.mktime_tz(date) - time.time() if date else None
