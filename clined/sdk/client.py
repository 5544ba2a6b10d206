"""A client that outlives its connection.

It keeps a cursor for each subscription. When the hub restarts it registers again and resumes
from those, so its consumer sees no gap and no repeat.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import Any, Self

import msgspec

from clined import __version__
from clined.core import events
from clined.core.errors import DamagedLogError, HubUnavailableError
from clined.core.events import Record
from clined.core.ids import new_id
from clined.core.messages import Json
from clined.protocol import frames
from clined.sdk.backends import Dial
from clined.sdk.connection import Connection, Envelope
from clined.sdk.lending import Lender
from clined.sdk.transport import Transport

RECONNECT_SECONDS = 30.0
REMOTE_RECONNECT_SECONDS = 600.0


class Client:
    def __init__(
        self,
        transport: Transport,
        redial: Dial | None = None,
        *,
        name: str = "clined",
        on_notice: Callable[[str], None] = lambda text: None,
        registration: Json | None = None,
    ) -> None:
        """`on_notice` hears of trouble that is not in the log: a full disk, a lost hub."""
        self.id = new_id("client")
        self.is_remote = transport.remote
        self.patience = REMOTE_RECONNECT_SECONDS if self.is_remote else RECONNECT_SECONDS
        self.lender = Lender(self)
        self._registration = registration or {}
        self._name = name
        self._redial = redial
        self._on_notice = on_notice
        self._cursors: dict[str | None, int | None] = {}
        self._attachments: dict[str, Json] = {}  # made again after a reconnect
        self._replacing = threading.Lock()
        self._closed = False
        self._connection = Connection(transport, self.id, self._intercept)
        self._retrying(self._greet)

    @property
    def is_local(self) -> bool:
        return self._redial is None

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.close()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.lender.cancel(patience=1)
            self._connection.transport.close()

    def call(self, command: str, /, **payload: Any) -> Json:
        """Send a command, again if the hub is lost before it replies. A None is left out."""
        fields = {name: value for name, value in payload.items() if value is not None}
        if self.is_remote:
            fields.pop("environment", None)  # it describes this machine, not the hub's
        reply: Json = self._retrying(
            lambda connection: connection.reply(connection.post(command, fields))
        )
        if command == "session.attach":
            self._attachments[fields["sessionId"]] = fields
        elif command == "session.detach":
            self._attachments.pop(fields["sessionId"], None)
        return reply

    def resolve(self, text: str) -> str:
        """A session's whole id, from any unique prefix or suffix of it."""
        return str(self.call("session.resolve", text=text)["sessionId"])

    def subscribe(self, session_id: str | None, since: int | None = None) -> None:
        """Follow a session, or everything, after the sequence `since`, or from now."""
        if since is None:
            since = self.call("hub.status")["eventLog"]["lastSequence"]
        self._cursors[session_id] = since
        self._retrying(lambda connection: self._subscribe(connection, session_id))

    def unsubscribe(self, session_id: str | None) -> None:
        self._cursors.pop(session_id, None)
        frame = frames.encode(frames.Unsubscribe(session_id))
        self._retrying(lambda connection: connection.transport.send(frame))

    def next_record(self, timeout: float | None = None) -> Record | None:
        """The next event of any subscription. A request that is offered again has sequence 0."""
        envelope: Envelope | None = self._retrying(lambda connection: connection.event(timeout))
        if envelope is None:
            return None
        if envelope.event == "session.notice":
            raise DamagedLogError(msgspec.json.decode(envelope.payload)["message"])
        for followed in {None, envelope.session_id} & self._cursors.keys():
            self._cursors[followed] = max(self._cursors[followed] or 0, envelope.sequence or 0)
        if envelope.event.removeprefix(frames.LOG_EVENT_PREFIX) not in events.KINDS:
            return self.next_record(timeout)  # from a newer hub
        event = events.decode(envelope.payload)
        return Record(envelope.sequence or 0, envelope.session_id or "", envelope.timestamp, event)

    def records(self) -> Iterator[Record]:
        while True:
            if record := self.next_record():
                yield record

    def _intercept(self, envelope: Envelope) -> bool:
        """Keep what is not from the log out of the stream of records, unless it marks a gap."""
        if envelope.event.startswith(frames.LOG_EVENT_PREFIX):
            return False
        if envelope.event.startswith("capability."):
            self.lender.take(envelope)
        elif envelope.event == "session.notice":
            notice = msgspec.json.decode(envelope.payload)
            if notice.get("reason") == DamagedLogError.code:
                return False
            self._on_notice(notice["message"])
        return True

    def _greet(self, connection: Connection) -> None:
        registration = {"clientId": self.id, "clientType": self._name, "transport": "native"}
        registration |= self._registration
        connection.post(
            "client.register",
            {**registration, "metadata": {"version": __version__, "pid": os.getpid()}},
        )
        for attachment in list(self._attachments.values()):
            connection.post("session.attach", attachment)
        for session_id in list(self._cursors):
            self._subscribe(connection, session_id)

    def _subscribe(self, connection: Connection, session_id: str | None) -> None:
        connection.transport.send(
            frames.encode(frames.Subscribe(session_id, self._cursors[session_id], "log"))
        )

    def _retrying(self, action: Callable[[Connection], Any]) -> Any:
        while True:
            connection = self._connection
            try:
                return action(connection)
            except ConnectionError:
                with self._replacing:
                    if self._connection is connection:
                        self._reconnect()

    def _reconnect(self) -> None:
        if self._redial is None or self._closed:
            raise HubUnavailableError("the connection to the hub is closed")
        self._connection.transport.close()
        self.lender.cancel()
        began, told = time.monotonic(), False
        while (waited := time.monotonic() - began) < self.patience and not self._closed:
            try:
                connection = Connection(self._redial(), self.id, self._intercept)
                self._greet(connection)
            except ConnectionError:
                if waited > 2 and not told:
                    self._on_notice("lost the hub; waiting for it to come back")
                    told = True
                time.sleep(min(0.02 + waited / 20, 1))
            else:
                self._connection = connection
                if told:
                    self._on_notice("the hub is back")
                return
        if self.is_remote:
            raise HubUnavailableError("the hub cannot be reached: open runs go on without you")
        raise HubUnavailableError("the hub has stopped: open runs go on after `clined hub start`")
