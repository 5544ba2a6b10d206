"""What was typed before, in a file that only its owner can read."""

import contextlib
import os
from pathlib import Path

from prompt_toolkit.history import FileHistory, History, InMemoryHistory

from clined.store.files import open_private, private_dir, write_private

_MAX_ENTRY = 10_000  # characters; a pasted log is not worth recalling
_MAX_BYTES = 500_000


class _Kept(FileHistory):
    def store_string(self, string: str) -> None:
        if len(string) <= _MAX_ENTRY:
            with contextlib.suppress(OSError):  # a full disk must not cost the prompt itself
                super().store_string(string)


def open_history(folder: Path) -> History:
    try:
        os.close(open_private(path := private_dir(folder) / "terminal-history"))
        if path.stat().st_size > _MAX_BYTES:  # an entry begins with a comment line
            write_private(
                path, b"".join(path.read_bytes()[-_MAX_BYTES // 2 :].partition(b"\n#")[1:])
            )
    except OSError:
        return InMemoryHistory()
    return _Kept(path)
