"""The hub's handle on its fork server.

This module imports little, so that the fork server's slow imports can start before the hub's.
"""

import os
import subprocess

from clined.host import daemons
from clined.host.paths import Paths


class ForkServer:
    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self._revival = b""
        self._process = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        process = daemons.spawn(self._paths, "clined.spoke.forkserver", stdin=subprocess.PIPE)
        assert process.stdin
        os.set_blocking(process.stdin.fileno(), False)
        os.write(process.stdin.fileno(), b"load\n" + self._revival)
        return process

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
            self._send(request)
        except (BrokenPipeError, BlockingIOError):
            self.close()
            self._process = self._spawn()
            self._send(request)

    def _send(self, request: bytes) -> None:
        assert self._process.stdin
        os.write(self._process.stdin.fileno(), request)

    def close(self) -> None:
        """Killed, it cannot take the closing of its pipe for the hub's death."""
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
