"""Starting the hub. Of any number who try at once, one starts it and all find it."""

import signal
import socket
import subprocess
import time

from clined.core.errors import HubRunningError, HubUnavailableError
from clined.core.messages import Json
from clined.host import daemons, discovery, processes
from clined.host.paths import Paths
from clined.host.systemd import manager
from clined.store.files import write_private

_START_SECONDS = 120


def start_hub(paths: Paths, *, idle_exit: float | None = None) -> Json:
    """Return the record of a hub that is ready, starting one if need be.

    Without `idle_exit` it stays up from now on, even if it was started with one.
    """
    if managed := manager.serves(paths):
        manager.start()  # which also takes over from a detached hub
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if discovery.hub_is_locked(paths):
            if (record := discovery.read_record(paths.record)) and _listens(record):
                if idle_exit is None:
                    write_private(discovery.keep_file(paths), b"")
                return record
            time.sleep(0.01)
        elif managed:
            manager.start()
        else:
            _spawn(paths, [] if idle_exit is None else ["--idle-exit", str(idle_exit)])
    raise HubUnavailableError(f"the hub does not answer: see {paths.hub_log}")


def displace_hub(paths: Paths) -> None:
    """Make the hub that runs, if any, leave its runs going for the next one, and exit."""
    deadline = time.monotonic() + _START_SECONDS
    while discovery.hub_is_locked(paths) and time.monotonic() < deadline:
        record = discovery.read_record(paths.record)
        if record and _listens(record) and (hub := processes.identify(record["pid"])):
            processes.send(hub, signal.SIGUSR1)
            while processes.alive(hub) and time.monotonic() < deadline:
                time.sleep(0.01)
        time.sleep(0.01)


def _listens(record: Json) -> bool:
    """A hub that died leaves its record behind, and its successor has another pid."""
    with socket.socket() as probe:
        return (
            bool(processes.identify(record["pid"]))
            and probe.connect_ex((record["host"], record["port"])) == 0
        )


def _spawn(paths: Paths, flags: list[str]) -> None:
    try:
        discovery.keep_file(paths).unlink(missing_ok=True)  # an earlier hub's, which was killed
        hub = daemons.spawn_hub(paths, *flags, stderr=subprocess.PIPE)
    except OSError as error:
        raise HubUnavailableError(f"cannot start a hub: {error}") from None
    assert hub.stderr
    with hub.stderr:
        complaint = hub.stderr.read().decode(errors="replace").strip()
    if (
        complaint
        and not discovery.hub_is_locked(paths)
        and hub.wait() != HubRunningError.exit_status
    ):
        cause = complaint.splitlines()[-1].removeprefix("clined: ")
        raise HubUnavailableError(f"the hub did not start: {cause}")
    hub.returncode = hub.poll() or 0  # it is meant to outlive this handle
