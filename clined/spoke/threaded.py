"""The launcher of the `local` backend: spokes are threads of the caller."""

import asyncio
import socket
import threading
from collections.abc import Callable

from clined.core.events.run import ProcessId
from clined.core.limits import check_enforceable
from clined.core.spec import RunSpec
from clined.host import environment, processes
from clined.host.paths import Paths


class ThreadLauncher:
    isolation = "none"

    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    async def start(self, accept: Callable[[socket.socket], None]) -> None:
        self._accept = accept

    def launch(self, provider: str | None) -> None:
        # Commands that only read never get here, and so never import the agent.
        from clined.spoke.uplink import Uplink
        from clined.spoke.worker import Worker

        near, far = socket.socketpair()
        uplink = Uplink(far, process=None)
        for target in (uplink.listen, Worker(uplink, self._paths).work):
            threading.Thread(target=target, daemon=True).start()
        self._accept(near)

    def check(self, spec: RunSpec) -> None:
        check_enforceable(spec, set(), "a local run has no cgroup; use a hub under systemd")

    async def place(self, session_id: str, process: ProcessId | None, spec: RunSpec) -> None:
        pass

    async def end(self, session_id: str, process: ProcessId | None, *, dismissed: bool) -> None:
        """The thread unwinds by itself once its link is closed."""
        await asyncio.to_thread(
            processes.end_session, environment.marker(self._paths, session_id), None
        )

    async def close(self) -> None:
        pass
