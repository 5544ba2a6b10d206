"""The hub's handle on its fork server.

This module imports little, so that the fork server's slow imports can start before the hub's.
"""

import contextlib
import io
import os
import subprocess

from clined.host import daemons
from clined.host.paths import Paths


class ForkServer:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._revival = b""
        self._process, self._requests = self._spawn(b"")

    def _spawn(self, request: bytes) -> tuple[subprocess.Popen[bytes], io.FileIO]:
        """Its first requests are in the pipe before it starts, since it may die at any moment."""
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        with io.FileIO(reader), contextlib.ExitStack() as unless_started:
            requests = unless_started.enter_context(io.FileIO(writer, "w"))
            requests.write(b"load\n" + self._revival + request)
            process = daemons.spawn(self._paths, "clined.spoke.forkserver", stdin=reader)
            unless_started.pop_all()
        return process, requests

    def fork(self, provider: str | None) -> None:
        self._request(f"fork {provider or ''}\n".encode())

    def revive_with(self, flags: list[str]) -> None:
        """From now on, a hub that dies is started again, with these flags."""
        self._revival = f"revive {' '.join(flags)}\n".encode()
        self._request(self._revival)

    def tend(self) -> None:
        if self._process.poll() is not None:
            self._request(b"load\n")

    def _request(self, request: bytes) -> None:
        """A fork server that has died or stopped reading is replaced."""
        try:
            os.write(self._requests.fileno(), request)
        except (BrokenPipeError, BlockingIOError):
            successor = self._spawn(request)  # if this fails, the next request tries again
            self.close()
            self._process, self._requests = successor

    def close(self) -> None:
        """Killed, it cannot take the closing of its pipe for the hub's death."""
        self._process.kill()
        self._process.wait()
        self._requests.close()
