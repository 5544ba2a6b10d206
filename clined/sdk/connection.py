"""One connection to a hub, for any number of threads.

It has no thread of its own: whoever waits reads, and files what is for the others. Events that
nobody asks for stay in the socket, so a slow consumer slows the hub's feed and nothing else.
"""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from clined.core.errors import UsageError, from_wire
from clined.core.messages import Json
from clined.protocol import frames
from clined.sdk.transport import Transport


class Envelope(frames.Payload):
    """A reply or an event."""

    request_id: str | None = None
    error: Json | None = None
    event: str = ""
    session_id: str | None = None
    sequence: int | None = None
    timestamp: int = 0
    payload: Raw = Raw(b"{}")


class _Frame(msgspec.Struct):
    envelope: Envelope


_decode = msgspec.json.Decoder(_Frame).decode


class Connection:
    """Its methods raise `ConnectionError` once the hub is gone."""

    def __init__(
        self, transport: Transport, client_id: str, intercept: Callable[[Envelope], bool]
    ) -> None:
        """`intercept` sees each event as it is read, even during a call, and may keep it."""
        self._intercept = intercept
        self.transport = transport
        self._client_id = client_id
        self._numbers = itertools.count()
        self._changed = threading.Condition()
        self._reading = False
        self._replies: dict[str, Envelope] = {}
        self._events: deque[Envelope] = deque()

    def post(self, command: str, payload: Json) -> str:
        request_id = f"{self._client_id}_{next(self._numbers)}"
        frame = frames.command(command, request_id, self._client_id, payload)
        if len(frame) > frames.MAX_FRAME_BYTES:
            raise UsageError(f"a command can be {frames.MAX_FRAME_BYTES >> 20} MiB at most")
        self.transport.send(frame)
        return request_id

    def reply(self, request_id: str) -> Any:
        """The reply's payload, or its error raised."""
        self._read_until(lambda: request_id in self._replies, None)
        envelope = self._replies.pop(request_id)
        if envelope.error:
            raise from_wire(envelope.error.get("code", ""), envelope.error.get("message", ""))
        return msgspec.json.decode(envelope.payload)

    def event(self, timeout: float | None) -> Envelope | None:
        self._read_until(lambda: self._events, timeout)
        with self._changed:
            return self._events.popleft() if self._events else None

    def _read_until(self, done: Callable[[], object], timeout: float | None) -> None:
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            with self._changed:
                remaining = None if deadline is None else max(deadline - time.monotonic(), 0)
                if (
                    not self._changed.wait_for(lambda: done() or not self._reading, remaining)
                    or done()
                ):
                    return
                self._reading = True
            envelope = None
            try:
                data = self.transport.receive(remaining)
                envelope = _decode(data).envelope if data else None
            finally:
                with self._changed:
                    self._reading = False
                    if envelope and envelope.request_id is not None:
                        self._replies[envelope.request_id] = envelope
                    elif envelope and not self._intercept(envelope):
                        self._events.append(envelope)
                    self._changed.notify_all()
            if envelope is None:
                return
