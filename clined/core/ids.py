"""Identifiers and time stamps."""

import os
import re
import time

from clined.core.errors import InvalidSessionIdError

_ALPHABET = "abcdefghijklmnopqrstuvwxyz0123456789"

# Ids become file names. They hold no colon, which marks the streams that are not sessions.
ID_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,119}\Z"
IMPORTER = "import"  # the client that creates sessions which began in another program
IMPORTED_RUN = "imported_"  # starts the id of a run that took place in another program


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def iso(ms: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(ms // 1000)) + f".{ms % 1000:03}Z"


def _letters(count: int) -> str:
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in os.urandom(count))


def new_id(prefix: str) -> str:
    return f"{prefix}_{_letters(12)}"


def new_session_id() -> str:
    return f"{now_ms()}_{_letters(5)}"


def checked_session_id(text: str) -> str:
    if not re.match(ID_PATTERN, text):
        raise InvalidSessionIdError(
            f"{text[:40]!r} is not a session id: use up to 120 letters, digits, '_', '-' and '.'"
        )
    return text


def is_session(stream: str) -> bool:
    return ":" not in stream
