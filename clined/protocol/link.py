"""The spoke link: length-prefixed frames on a byte stream.

A spoke keeps a replica of its session's fold. It applies its own events as it makes them and
sends them in numbered frames; the hub sends it everyone else's, once they are committed.

`Hello` and `Written` keep their shape in every version, so that a newer hub can always take an
older spoke's events until it reaches a barrier, and replace it there.
"""

from collections.abc import Iterator

import msgspec
from msgspec import Raw, Struct

from clined.core.capabilities import Answer, Request
from clined.core.events.run import Ending, ProcessId
from clined.core.spec import Secrets

VERSION = 1  # raise it when a frame changes, or the hub may send an event that is new
HEARTBEAT_SECONDS = 2.0


class Hello(Struct, tag=True):
    """A spoke's first frame. One that has a session is back after losing its hub."""

    version: int
    process: ProcessId | None
    session_id: str | None = None
    epoch: int = 0
    cursor: int = 0  # the sequence up to which it has been told


class Written(Struct, tag=True):
    """Events that commit together. A frame whose number is already in the log is dropped."""

    number: int
    events: list[Raw]


class Heartbeat(Struct, tag=True):
    pass


class Asked(Struct, tag=True):
    """A request for one of the session's clients. It is not sent again if the link is lost."""

    request: Request


class Answered(Struct, tag=True):
    request_id: str
    answer: Answer


class Assigned(Struct, tag=True):
    session_id: str
    epoch: int


class Entrusted(Struct, tag=True):
    """Sent before the run that it is for can start."""

    run_id: str
    secrets: Secrets


class Told(Struct, tag=True):
    """Committed events, in order. The spoke acts only when there is no `more` to come."""

    cursor: int
    events: list[tuple[int, Raw]]  # each with its time in the log, from which a run's time counts
    more: bool = False


class Acknowledged(Struct, tag=True):
    """Frames up to `number` are committed, and their barriers are on disk."""

    number: int


class Dismissed(Struct, tag=True):
    """End all that the session started, and exit."""

    ending: Ending | None = None  # of the open run, if that is the reason


FromSpoke = Hello | Written | Heartbeat | Asked
FromHub = Assigned | Entrusted | Told | Acknowledged | Answered | Dismissed

_encode = msgspec.json.Encoder().encode


def framed(body: bytes) -> bytes:
    return len(body).to_bytes(4) + body


def pack(frame: FromSpoke | FromHub) -> bytes:
    return framed(_encode(frame))


class Unframer:
    """Cuts a byte stream into frame bodies."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= (end := 4 + int.from_bytes(buffer[:4])):
            body = bytes(buffer[4:end])
            del buffer[:end]
            yield body
