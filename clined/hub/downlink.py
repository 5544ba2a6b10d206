"""The hub's end of one spoke's link."""

import asyncio
from collections.abc import Callable, Iterable
from typing import cast

import msgspec

from clined.core.capabilities import Request
from clined.core.events.run import Ending
from clined.host.logs import log
from clined.protocol import link

_TOLD_BYTES = 1 << 20
_LAZY_BYTES = 1 << 16  # far below what makes a spoke wait
_decode = msgspec.json.Decoder(link.FromSpoke).decode


class Downlink(asyncio.Protocol):
    def __init__(
        self,
        on_hello: Callable[["Downlink", link.Hello], None],
        on_written: Callable[["Downlink", link.Written], None],
        on_lost: Callable[["Downlink"], None],
        on_asked: Callable[["Downlink", Request], None],
    ) -> None:
        self.hello = link.Hello(link.VERSION, None)
        self.session_id = ""
        self.epoch = 0
        self.received = 0  # the highest frame taken, committed or not
        self.committed = 0
        self._acknowledged = 0
        self._unacknowledged_bytes = 0
        self.briefed = False  # it has the history, and is told of each new event
        self.run_id: str | None = None  # the run whose secrets it has
        self.silent_seconds = 0.0
        self._on_hello, self._on_written, self._on_lost = on_hello, on_written, on_lost
        self._on_asked = on_asked
        self._unframer = link.Unframer()
        self._closed = False

    @property
    def outdated(self) -> bool:
        return self.hello.version != link.VERSION

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.silent_seconds = 0
        self._unacknowledged_bytes += len(data)
        try:
            for frame in map(_decode, self._unframer.feed(data)):
                if self._closed:
                    return
                if isinstance(frame, link.Written):
                    self._on_written(self, frame)
                elif isinstance(frame, link.Asked):
                    self._on_asked(self, frame.request)
                elif isinstance(frame, link.Hello):
                    self.hello = frame
                    self._on_hello(self, frame)
        except Exception:
            log.exception("a spoke's frame was refused", session_id=self.session_id)
            self._transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        if not self._closed:
            self._closed = True
            self._on_lost(self)

    def send(self, frame: link.FromHub) -> None:
        if not self._closed and not self._transport.is_closing():
            self._transport.write(link.pack(frame))

    def tell(self, events: Iterable[tuple[int, bytes]], cursor: int) -> None:
        """Send encoded events with their times, in frames of bounded size."""
        # A spoke that is back must get all or nothing, as it keeps only one cursor.
        in_parts = not self.briefed and not self.hello.session_id
        batch: list[tuple[int, msgspec.Raw]] = []
        size = 0
        for time, body in events:
            batch.append((time, msgspec.Raw(body)))
            if (size := size + len(body)) > _TOLD_BYTES and in_parts:
                self.send(link.Told(0, batch, more=True))
                batch, size = [], 0
        self.send(link.Told(cursor, batch))

    def acknowledge(self, *, urgent: bool) -> None:
        """Unless the spoke waits for it, this is put off, which spares the spoke a wake-up."""
        if self.committed > self._acknowledged and (
            urgent or self._unacknowledged_bytes > _LAZY_BYTES
        ):
            self.send(link.Acknowledged(self.committed))
            self._acknowledged = self.committed
            if self.committed == self.received:
                self._unacknowledged_bytes = 0

    def close(self) -> None:
        """Take nothing more from the spoke. Unless it was dismissed, it looks for another hub."""
        self._closed = True
        self._transport.close()

    def dismiss(self, ending: Ending | None = None) -> None:
        self.send(link.Dismissed(ending))
        self.close()
