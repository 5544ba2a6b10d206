"""Shows the progress of long work on stderr. Short work shows nothing."""

import contextlib
import sys
import time
from collections.abc import Iterator

from clined.store.progress import Progress

_TERMINAL_SECONDS = 0.2
_PIPE_SECONDS = 5.0


@contextlib.contextmanager
def showing_progress() -> Iterator[Progress]:
    """One line that is redrawn at a terminal; elsewhere, a line now and then."""
    terminal = sys.stderr.isatty()
    pause = _TERMINAL_SECONDS if terminal else _PIPE_SECONDS
    due = time.monotonic() + pause

    def show(stage: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + pause
            amount = f": {min(done / total, 1):.0%}" if total else f": {done:,}" if done else ""
            sys.stderr.write(f"\r\x1b[K{stage}{amount}" if terminal else f"{stage}{amount}\n")
            sys.stderr.flush()

    try:
        yield show
    finally:
        if terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
