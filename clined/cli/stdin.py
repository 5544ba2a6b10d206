"""The part of a prompt that comes from standard input."""

import os
import select
import sys

from clined.core.errors import InvalidInputError

GRACE_SECONDS = 3
_MAX_BYTES = 8_000_000


def is_piped() -> bool:
    return sys.stdin is not None and not os.isatty(0)


def is_ready() -> bool:
    """Whether input, or its end, comes in good time. An idle open pipe brings neither."""
    return bool(select.select([0], [], [], GRACE_SECONDS)[0])


def read() -> str:
    os.set_blocking(0, True)
    with open(0, "rb", closefd=False) as source:
        data = source.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise InvalidInputError(
            f"standard input is over {_MAX_BYTES:,} bytes: name a file in the prompt instead"
        )
    return data.decode("utf-8-sig", errors="replace").rstrip("\r\n")
