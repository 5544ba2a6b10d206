"""A hub on a thread of its client, for the `local` backend. It listens on nothing."""

import asyncio
import contextlib
import socket
import threading
from concurrent.futures import Future

import uvloop

from clined.host.paths import Paths
from clined.hub.access import OWNER
from clined.hub.features import SERVICES
from clined.hub.hub import Hub
from clined.hub.peer import Peer
from clined.protocol import link
from clined.protocol.launcher import Launcher


class _Stream:
    """The hub protocol's frames, length-prefixed on a socket pair."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    async def receive(self) -> bytes:
        try:
            return await self._reader.readexactly(int.from_bytes(await self._reader.readexactly(4)))
        except asyncio.IncompleteReadError:
            raise ConnectionError from None

    async def send(self, frame: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionError
        self._writer.write(link.framed(frame))
        await self._writer.drain()

    async def close(self) -> None:
        self._writer.close()


def embed(paths: Paths, launcher: Launcher) -> tuple[socket.socket, threading.Thread]:
    """Start a hub for one client. It stops, and the thread ends, when the socket is closed."""
    near, far = socket.socketpair()
    started: Future[None] = Future()

    async def run() -> None:
        try:
            hub = Hub(paths, launcher, SERVICES, local=True)
            await hub.start()
        except Exception as error:
            far.close()
            started.set_exception(error)
            return
        started.set_result(None)
        channel = _Stream(*await asyncio.open_connection(sock=far))
        try:
            await Peer(hub, channel, OWNER).serve()
        finally:
            await hub.stop("pause")
            with contextlib.suppress(OSError):
                await channel.close()

    thread = threading.Thread(target=uvloop.run, args=(run(),), name="hub", daemon=True)
    thread.start()
    started.result()
    return near, thread
