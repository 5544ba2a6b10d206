"""Puts a hub process together, and hands it its launcher."""

import os
import sys

from clined.host import discovery
from clined.host.logs import log
from clined.host.paths import Paths
from clined.spoke.handle import ForkServer


def run_hub(paths: Paths, *, idle_exit: float | None, detached: bool) -> None:
    discovery.lock_hub(paths)
    paths.make_runtime()
    log.write_to(paths.hub_log)
    flags = [] if idle_exit is None else ["--idle-exit", str(idle_exit)]
    # First, so that its slow imports overlap those below.
    server = ForkServer(paths)

    import uvloop

    from clined.hub.daemon import serve
    from clined.spoke.forked import ForkLauncher

    def on_ready() -> None:
        if detached:
            server.revive_with(flags)
            os.dup2(sys.stdout.fileno(), sys.stderr.fileno())

    sys.setswitchinterval(0.001)  # the recorder and the projector must not hold up the loop
    try:
        uvloop.run(
            serve(paths, ForkLauncher(paths, server), idle_exit=idle_exit, on_ready=on_ready)
        )
    finally:
        server.close()
