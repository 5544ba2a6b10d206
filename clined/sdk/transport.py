"""Ways to carry frames to a hub. Each raises `ConnectionError` once the hub is gone."""

import select
import socket
import ssl
import threading
from collections import deque
from typing import Protocol

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import connect
from websockets.typing import Subprotocol

from clined.core.errors import ConfigError, ForbiddenError
from clined.protocol import frames, link

_OPEN_SECONDS = 120  # a hub that systemd starts on demand answers once it is up
_REMOTE_SECONDS = 20  # a network can fail without a word


class Transport(Protocol):
    remote: bool  # the hub may be on another machine

    def send(self, frame: bytes) -> None: ...

    def receive(self, timeout: float | None) -> bytes | None:
        """None if `timeout` passes first."""

    def close(self) -> None: ...


class WebSocketTransport:
    def __init__(
        self, url: str, token: str, connected: socket.socket | None = None, *, remote: bool = False
    ) -> None:
        self.remote = remote
        try:
            self._socket = connect(
                url,
                sock=connected,
                unix=connected is not None and connected.family == socket.AF_UNIX,
                subprotocols=[Subprotocol(frames.AUTH_PREFIX + token)],
                compression=None,
                proxy=None,
                max_size=None,
                open_timeout=_REMOTE_SECONDS if remote else _OPEN_SECONDS,
                ping_interval=_REMOTE_SECONDS if remote else None,
                close_timeout=1,
                legacy=True,  # it outlives any `with` block
            )
        except InvalidStatus as error:
            if error.response.status_code in (401, 403):
                raise ForbiddenError(
                    f"the hub at {url} refused the token: it is wrong, or revoked"
                ) from None
            raise ConnectionError(str(error)) from None
        except ssl.SSLCertVerificationError as error:
            raise ConfigError(
                f"the certificate of {url} is not trusted ({error.verify_message}): "
                "if it is your own, set SSL_CERT_FILE to a copy of it"
            ) from None
        except (WebSocketException, OSError) as error:
            raise ConnectionError(str(error)) from None

    def send(self, frame: bytes) -> None:
        try:
            self._socket.send(frame, text=True)
        except ConnectionClosed:
            raise ConnectionError from None

    def receive(self, timeout: float | None) -> bytes | None:
        try:
            return self._socket.recv(timeout, decode=False)
        except TimeoutError:
            return None
        except ConnectionClosed:
            raise ConnectionError from None

    def close(self) -> None:
        self._socket.close()


class EmbeddedTransport:
    """To a hub on a thread of this process. Closing waits until that hub has stopped."""

    remote = False

    def __init__(self, connected: socket.socket, hub: threading.Thread) -> None:
        self._socket = connected
        self._hub = hub
        self._sending = threading.Lock()
        self._unframer = link.Unframer()
        self._frames: deque[bytes] = deque()
        self._poller = select.poll()
        self._poller.register(connected, select.POLLIN)

    def send(self, frame: bytes) -> None:
        with self._sending:
            self._socket.sendall(link.framed(frame))

    def receive(self, timeout: float | None) -> bytes | None:
        while not self._frames:
            if not self._poller.poll(None if timeout is None else timeout * 1000):
                return None
            if not (data := self._socket.recv(1 << 16)):
                raise ConnectionError
            self._frames.extend(self._unframer.feed(data))
        return self._frames.popleft()

    def close(self) -> None:
        self._socket.shutdown(socket.SHUT_RDWR)
        self._hub.join()
