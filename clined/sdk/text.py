"""Text from models, tools and users, made safe to show."""

import re

# Escape sequences, then every control but tab and newline, then the marks that reorder text.
_CONTROL = re.compile(
    r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)"
    r"|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
)


def printable(text: str) -> str:
    """`text` with nothing left in it that a terminal would obey."""
    return _CONTROL.sub("", text)


def visible(text: str) -> str:
    """Like `printable`, but it shows what it disarms, for text that a person must judge."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str, width: int) -> str:
    line = " ".join(printable(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"
