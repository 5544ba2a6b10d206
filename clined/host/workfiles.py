"""Opens and replaces the user's files, by paths whose links are already resolved."""

import contextlib
import os
import stat
from pathlib import Path

from clined.core.errors import ToolError


def open_exactly(path: Path, flags: int = os.O_RDONLY) -> int:
    """Open a path that has been judged, unless a link was slipped into it since."""
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW)
    if os.readlink(f"/proc/self/fd/{descriptor}") != str(path):
        os.close(descriptor)
        raise ToolError(f"{path} was moved while it was being opened.")
    return descriptor


def write_atomically(path: Path, content: bytes, mode: int | None = None) -> None:
    """Replace a file in one step, keeping its mode and, where allowed, its owner."""
    old = path.stat() if path.is_file() and not path.is_symlink() else None
    path.parent.mkdir(parents=True, exist_ok=True)
    folder = open_exactly(path.parent, os.O_PATH | os.O_DIRECTORY)
    draft = Path(f"/proc/self/fd/{folder}/.{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if old:
                with contextlib.suppress(OSError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
            if mode := mode or (old and old.st_mode):
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(draft.with_name(path.name))
    finally:
        draft.unlink(missing_ok=True)
        os.close(folder)
