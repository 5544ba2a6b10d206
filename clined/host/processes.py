"""Finding and ending processes through /proc, without ever signalling a reused pid."""

import contextlib
import functools
import os
import signal
import time
from collections.abc import Callable
from pathlib import Path

from clined.core.events.run import ProcessId
from clined.host.environment import MARKER

_GRACE_SECONDS = 1.0  # between SIGTERM and SIGKILL
_GIVE_UP_SECONDS = 10.0  # a process stuck in the kernel outlasts even SIGKILL
_PR_SET_CHILD_SUBREAPER = 36


def _read(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return b""


@functools.cache
def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text()[:8]


def stat_fields(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the state on; none if there is no such process."""
    return _read(pid, "stat").rpartition(b")")[2].split()


def identify(pid: int) -> ProcessId | None:
    """None if the process is gone, or a zombie."""
    fields = stat_fields(pid)
    if not fields or fields[0] in b"ZX":
        return None
    return ProcessId(pid, f"{_boot()}.{int(fields[19])}")


def alive(process: ProcessId | None) -> bool:
    return process is not None and identify(process.pid) == process


def send(process: ProcessId, number: signal.Signals) -> None:
    try:
        handle = os.pidfd_open(process.pid)
    except OSError:  # the errno for a process that has just gone differs between kernels
        if alive(process):
            raise
        return
    try:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if alive(process):
                signal.pidfd_send_signal(handle, number)
    finally:
        os.close(handle)


def _pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def family() -> dict[int, list[int]]:
    """Every process's children."""
    children: dict[int, list[int]] = {}
    for other in _pids():
        if fields := stat_fields(other):
            children.setdefault(int(fields[1]), []).append(other)
    return children


def below(pid: int, children: dict[int, list[int]]) -> list[int]:
    """A process's descendants, which are taken out of `children`."""
    found = list(children.get(pid, ()))
    for child in found:
        found += children.pop(child, ())
    return found


def descendants(pid: int) -> set[ProcessId]:
    return set(filter(None, map(identify, below(pid, family()))))


def marked(marker: str) -> set[ProcessId]:
    """The processes that carry a session's marker in their environment."""
    wanted = f"\0{MARKER}={marker}\0".encode()
    pids = (pid for pid in _pids() if wanted in b"\0" + _read(pid, "environ"))
    return set(filter(None, map(identify, pids)))


def end_all(find: Callable[[], set[ProcessId]]) -> None:
    """End what `find` finds, politely at first, until it finds nothing."""
    began = time.monotonic()
    asked: set[ProcessId] = set()
    while (
        found := find() | set(filter(alive, asked))
    ) and time.monotonic() < began + _GIVE_UP_SECONDS:
        if time.monotonic() > began + _GRACE_SECONDS:
            for process in found:
                send(process, signal.SIGKILL)
        for process in found - asked:
            send(process, signal.SIGTERM)
            send(process, signal.SIGCONT)
        asked = found
        time.sleep(0.01)


def end_session(marker: str, spoke: ProcessId | None) -> None:
    """End a spoke and all that its session started."""
    if spoke and alive(spoke):
        # Stopped, it starts nothing more, and orphans still fall to it, marked or not.
        send(spoke, signal.SIGSTOP)
        end_all(lambda: descendants(spoke.pid) if alive(spoke) else set())
        send(spoke, signal.SIGKILL)
    end_all(lambda: marked(marker))


@functools.cache
def subreaper_switch() -> Callable[[], object]:
    """A call that makes orphaned descendants the caller's children. Get it before forking."""
    import ctypes

    return functools.partial(ctypes.CDLL(None).prctl, _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def zombie_children() -> set[int]:
    if not has_children() or not os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        return set()
    me = b"%d" % os.getpid()
    return {pid for pid in _pids() if stat_fields(pid)[:2] == [b"Z", me]}
