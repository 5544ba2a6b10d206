"""The launcher that gives each spoke a process, through the fork server."""

import asyncio
import os
import socket
import time
from collections.abc import Callable

from clined.core.events.run import ProcessId
from clined.core.limits import check_enforceable
from clined.core.spec import RunSpec
from clined.host import environment, processes
from clined.host.paths import Paths
from clined.spoke.handle import ForkServer

_WIND_DOWN_SECONDS = 3.0


class ForkLauncher:
    isolation = "process"

    def __init__(self, paths: Paths, server: ForkServer) -> None:
        self._paths = paths
        self._server = server
        self._listener: socket.socket | None = None

    async def start(self, accept: Callable[[socket.socket], None]) -> None:
        self._accept = accept
        self._listen()
        self._tend()

    def _listen(self) -> None:
        loop, path = asyncio.get_running_loop(), self._paths.link_socket
        path.unlink(missing_ok=True)
        listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        os.chmod(path, 0o600)
        listener.setblocking(False)
        self._stop_listening()
        self._listener = listener
        loop.add_reader(listener, lambda: self._accept(listener.accept()[0]))

    def _stop_listening(self) -> None:
        if self._listener:
            asyncio.get_running_loop().remove_reader(self._listener)
            self._listener.close()

    def _tend(self) -> None:
        self._tending = asyncio.get_running_loop().call_later(1, self._tend)
        self._server.tend()  # without a fork server, nobody would restart this hub
        # Cleaners of /tmp, and the last logout, take the runtime folder from under a hub.
        if not self._paths.link_socket.exists() and self._paths.hub_lock.exists():
            self._paths.make_runtime()
            self._listen()

    def launch(self, provider: str | None) -> None:
        self._server.fork(provider)

    def check(self, spec: RunSpec) -> None:
        check_enforceable(spec, set(), "the hub is not under systemd; run `clined service install`")

    async def place(self, session_id: str, process: ProcessId | None, spec: RunSpec) -> None:
        self.check(spec)

    async def end(self, session_id: str, process: ProcessId | None, *, dismissed: bool) -> None:
        if dismissed and process and await _exits(process):
            return
        await asyncio.to_thread(
            processes.end_session, environment.marker(self._paths, session_id), process
        )

    async def close(self) -> None:
        self._stop_listening()
        self._tending.cancel()
        self._server.close()


async def _exits(process: ProcessId) -> bool:
    deadline, pause = time.monotonic() + _WIND_DOWN_SECONDS, 0.004
    while processes.alive(process):
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(pause := min(pause * 2, 0.1))
    return True
