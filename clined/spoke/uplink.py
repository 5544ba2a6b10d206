"""A spoke's end of the link.

Frames are kept until the hub acknowledges them, and sent again to whichever hub answers next.
The agent meanwhile goes on as far as its next barrier.
"""

import contextlib
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable

import msgspec

from clined.agent.journal import Journal
from clined.core import events
from clined.core.capabilities import Answer, Request
from clined.core.events import Event
from clined.core.events.run import ProcessId
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.core.spec import Secrets
from clined.protocol import link

MAX_UNACKNOWLEDGED_BYTES = 8 << 20
_PATIENCE_SECONDS = 24 * 3600  # after which no hub would resume the run anyway

_decode = msgspec.json.Decoder(link.FromHub).decode


class Uplink(Journal):
    def __init__(
        self,
        connection: socket.socket,
        process: ProcessId | None,
        redial: Callable[[], socket.socket] | None = None,
        on_beat: Callable[[], None] = lambda: None,
    ) -> None:
        """`redial` raises `FileNotFoundError` when no hub can ever answer again."""
        super().__init__("")
        self.secrets: dict[str, Secrets] = {}
        self.informed = False  # the replica has all that the hub has sent so far
        self._socket = connection
        self._process = process
        self._redial = redial
        self._on_beat = on_beat
        self._epoch = self._cursor = self._numbered = self._acknowledged = self._held_bytes = 0
        self._held: deque[bytes] = deque()
        self._sending = threading.Lock()
        self._linked = False
        self._answers: dict[str, deque[Answer]] = {}

    def listen(self) -> None:
        """Take the hub's frames until the spoke should end; then cancel the agent."""
        try:
            self._greet(self._socket)
            while self._receive() and self._reconnect():
                pass
        finally:
            self.cancel()
            self._socket.close()

    def ask(self, request: Request, on_progress: Callable[[Json], None]) -> Answer:
        with self.changed:
            self.record()
            self.wait(lambda: self._linked)
            answers = self._answers[request.id] = deque()
            self._send(link.pack(link.Asked(request)))
        while self.wait(lambda: answers) and answers[0].status == "progress":
            on_progress(answers.popleft().payload)
        with self.changed:
            return self._answers.pop(request.id)[0]

    def _write(self, batch: list[Event]) -> None:
        self._numbered = number = self._numbered + 1
        frame = link.pack(link.Written(number, [msgspec.Raw(events.encode(e)) for e in batch]))
        self._held.append(frame)
        self._held_bytes += len(frame)
        self._send(frame)
        if self._held_bytes > MAX_UNACKNOWLEDGED_BYTES or any(event.barrier for event in batch):
            self.wait(lambda: self._acknowledged >= number)

    def _send(self, frame: bytes) -> None:
        # If this fails, `listen` notices too, and sends what is held to the next hub.
        with self._sending, contextlib.suppress(OSError):
            self._socket.sendall(frame)

    def _greet(self, connection: socket.socket) -> None:
        with self.changed:
            self._socket = connection
            who = (self._process, self.session.id or None, self._epoch, self._cursor)
            self._send(b"".join([link.pack(link.Hello(link.VERSION, *who)), *self._held]))

    def _receive(self) -> bool:
        """False if dismissed; true if the hub was lost."""
        unframer = link.Unframer()
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        beat = time.monotonic()
        while True:
            if time.monotonic() >= beat + link.HEARTBEAT_SECONDS:
                beat = time.monotonic()
                self._send(link.pack(link.Heartbeat()))
                self._on_beat()
            if not poller.poll(link.HEARTBEAT_SECONDS * 1000 if self.session.id else None):
                continue
            try:
                data = self._socket.recv(1 << 16)
            except ConnectionError:
                return True
            if not data:
                return True
            with self.changed:
                if not all(self._take(_decode(body)) for body in unframer.feed(data)):
                    return False

    def _take(self, frame: link.FromHub) -> bool:
        match frame:
            case link.Acknowledged():
                while self._acknowledged < frame.number:
                    self._held_bytes -= len(self._held.popleft())
                    self._acknowledged += 1
            case link.Told():
                for logged, body in frame.events:
                    self.transcript.apply(events.decode(body), logged)
                self._cursor, self.informed = frame.cursor, not frame.more
            case link.Entrusted():
                self.secrets = {frame.run_id: frame.secrets}
            case link.Assigned():
                self.session.id, self._epoch = frame.session_id, frame.epoch
                self._linked = True
            case link.Answered() if frame.request_id in self._answers:
                self._answers[frame.request_id].append(frame.answer)
            case link.Dismissed():
                self.ending = frame.ending
                return False
        self.changed.notify_all()
        return True

    def _reconnect(self) -> bool:
        with self.changed:
            self._linked = False
            for answers in self._answers.values():
                answers.append(Answer("lost"))
            self.changed.notify_all()
        run = self.session.run
        working = run and self.informed and run.needs_spoke(now_ms())
        if not self._redial or not (self._held or working):
            return False
        with self._sending:
            self._socket.close()
        began = time.monotonic()
        while (waited := time.monotonic() - began) < _PATIENCE_SECONDS:
            if (run := self.session.run) and run.deadline and run.deadline <= now_ms():
                break  # there is no hub to end it, and its tools must not outlive its limit
            try:
                self._greet(self._redial())
            except FileNotFoundError:
                break
            except OSError:
                time.sleep(min(0.02 + waited / 20, 1))
                self._on_beat()
            else:
                return True
        return False
