"""Starting the hub. Of any number who try at once, one starts it and all find it."""

import socket
import subprocess
import time

from clined.core.errors import HubRunningError, HubUnavailableError
from clined.core.messages import Json
from clined.host import daemons, discovery, processes
from clined.host.paths import Paths

_START_SECONDS = 120


def start_hub(paths: Paths, *, idle_exit: float | None = None) -> Json:
    """Return the record of a hub that is ready, starting one if need be."""
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        if not discovery.hub_is_locked(paths):
            _spawn(paths, [] if idle_exit is None else ["--idle-exit", str(idle_exit)])
        elif (record := discovery.read_record(paths.record)) and _listens(record):
            return record
        else:
            time.sleep(0.01)
    raise HubUnavailableError(f"the hub does not answer: see {paths.hub_log}")


def _listens(record: Json) -> bool:
    """A hub that died leaves its record behind, and its successor has another pid."""
    with socket.socket() as probe:
        return (
            bool(processes.identify(record["pid"]))
            and probe.connect_ex((record["host"], record["port"])) == 0
        )


def _spawn(paths: Paths, flags: list[str]) -> None:
    try:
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
