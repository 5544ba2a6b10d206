"""Reading and writing cgroup v2 files. A cgroup may vanish at any moment, and then reads as 0."""

import contextlib
import os
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def of(pid: int) -> Path | None:
    """The cgroup that a process is in."""
    for line in read(Path(f"/proc/{pid}/cgroup")).splitlines():
        if line.startswith("0::/"):
            return ROOT / line.removeprefix("0::/")
    return None


def of_user() -> Path:
    """The cgroup of this user's service manager."""
    return ROOT / "user.slice" / f"user-{os.getuid()}.slice" / f"user@{os.getuid()}.service"


def delegated() -> set[str]:
    """The controllers with which this user's service manager can set limits."""
    return set(read(of_user() / "cgroup.controllers").split())


def scope_suffix(pid: int) -> str:
    """How the name of a spoke's scope ends. A clined that a tool runs has another pid."""
    return f"-{pid}.scope"


def scope_of(pid: int) -> Path | None:
    """The scope that was made for this spoke, if any."""
    own = of(pid)
    for folder in (own, own.parent) if own else ():
        if folder.name.startswith("clined-") and folder.name.endswith(scope_suffix(pid)):
            return folder if folder.is_dir() else None
    return None


def read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""


def number(file: Path) -> int:
    """The value of a file such as `pids.current`; 0 for `max`."""
    text = read(file).strip()
    return int(text) if text.isdecimal() else 0


def counter(file: Path, key: str) -> int:
    """One value of a file such as `memory.events`."""
    return int(dict(line.split() for line in read(file).splitlines()).get(key, 0))


def members(folder: Path) -> list[int]:
    """The processes in a cgroup or below it."""
    files = (Path(below, "cgroup.procs") for below, _, _ in os.walk(folder))
    return [int(pid) for file in files for pid in read(file).split()]


def kill(folder: Path) -> None:
    """SIGKILL all that is in a cgroup or below it, with no race against forks."""
    with contextlib.suppress(OSError):
        (folder / "cgroup.kill").write_text("1")
