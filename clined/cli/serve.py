"""Puts a hub process together, and hands it its launcher."""

import faulthandler
import os
import sys

from clined.core.errors import ClinedError
from clined.host import discovery, launch
from clined.host.logs import log
from clined.host.paths import Paths
from clined.host.systemd import service
from clined.spoke.handle import ForkServer


def run_hub(paths: Paths, *, idle_exit: float | None, detached: bool) -> int:
    """The exit status."""
    try:
        return _run(paths, idle_exit, detached)
    except ClinedError as error:
        service.notify(status=str(error))  # for the client that asked systemd for a hub
        raise


def _run(paths: Paths, idle_exit: float | None, detached: bool) -> int:
    faulthandler.enable()  # the watchdog's SIGABRT then shows where the hub was stuck
    if managed := service.inside() and not detached:
        launch.displace_hub(paths)
    discovery.lock_hub(paths)
    paths.make_runtime()
    log.write_to(paths.hub_log)
    flags = [] if idle_exit is None else ["--idle-exit", str(idle_exit)]
    # First, so that its slow imports overlap those below.
    server = ForkServer(paths)

    import uvloop

    from clined.hub.daemon import serve
    from clined.spoke.forked import ForkLauncher

    if managed:
        from clined.spoke.scoped import ScopeLauncher

    def on_ready() -> None:
        if detached:
            server.revive_with(flags)
            os.dup2(sys.stdout.fileno(), sys.stderr.fileno())

    launcher = ScopeLauncher(paths, server) if managed else ForkLauncher(paths, server)
    sys.setswitchinterval(0.001)  # the recorder and the projector must not hold up the loop
    try:
        mode = uvloop.run(
            serve(paths, launcher, managed=managed, idle_exit=idle_exit, on_ready=on_ready)
        )
    finally:
        server.close()
    return service.HANDOVER_STATUS if managed and mode == "handover" else 0
