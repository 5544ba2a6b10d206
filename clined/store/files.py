"""Files that only their owner can read."""

import contextlib
import os
from pathlib import Path


def private_dir(path: Path) -> Path:
    """Create `path` and any missing parents with mode 0700."""
    if not path.is_dir():
        private_dir(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def open_private(path: Path, flags: int = os.O_RDWR) -> int:
    private_dir(path.parent)
    return os.open(path, flags | os.O_CREAT, 0o600)


def flush(path: Path) -> None:
    """Put a file's content, or a folder's names, on disk."""
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def remove_tree(folder: Path) -> None:
    """Remove a folder, even if a tool has made parts of it read-only."""
    import shutil

    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def write_private(path: Path, data: bytes, *, durable: bool = False) -> None:
    """Replace `path` in one step, so that no reader sees part of it."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with open(open_private(draft, os.O_WRONLY | os.O_EXCL), "wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise
