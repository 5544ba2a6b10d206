"""Keeps two edits of one settings file from losing each other's change."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from clined.store.files import private_dir


@contextlib.contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """The lock is on the folder, because writing replaces the file."""
    folder = os.open(private_dir(path.parent), os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
