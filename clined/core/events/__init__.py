"""Every kind of event, and their encoding."""

import functools
import operator
from typing import Any

import msgspec

from clined.core.encoding import encode
from clined.core.events import budget, child, clients, log, run, schedule, session, team
from clined.core.events.base import Event, Record

__all__ = [
    "KINDS",
    "Event",
    "Record",
    "budget",
    "child",
    "clients",
    "decode",
    "encode",
    "log",
    "run",
    "schedule",
    "session",
    "team",
]

KINDS = {str(kind.__struct_config__.tag): kind for kind in Event.__subclasses__()}


@functools.cache
def decoder() -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(functools.reduce(operator.or_, KINDS.values()))


def decode(body: bytes | msgspec.Raw) -> Event:
    event: Event = decoder().decode(body)
    return event
