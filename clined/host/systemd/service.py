"""What a hub has from the systemd that started it, and what it tells it."""

import os
import socket

from clined.host import cgroups

UNIT = "clined.service"
HANDOVER_STATUS = 75  # the exit status that asks for a restart

_FIRST_PASSED = 3


def inside() -> bool:
    """Whether this process is part of the unit."""
    own = cgroups.of(os.getpid())
    return own is not None and own.name == UNIT


def passed_sockets() -> dict[str, socket.socket]:
    """By `FileDescriptorName`, as they come in any order. Call it once."""
    if os.environ.get("LISTEN_PID") != str(os.getpid()):
        return {}
    names = os.environ.get("LISTEN_FDNAMES", "").split(":")
    passed = {name: socket.socket(fileno=fd) for fd, name in enumerate(names, _FIRST_PASSED)}
    for listener in passed.values():
        listener.set_inheritable(False)
    return passed


def notify(*states: str, status: str) -> None:
    """Does nothing where no service manager listens."""
    if "NOTIFY_SOCKET" in os.environ:
        import sdnotify

        message = "\n".join([*states, f"STATUS={' '.join(status.split())}"])
        # The library encodes as Latin-1, and systemd reads UTF-8.
        sdnotify.SystemdNotifier().notify(message.encode(errors="replace").decode("latin-1"))
