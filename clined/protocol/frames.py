"""The frames of hub protocol v1. Each is one JSON object in one WebSocket text message."""

from typing import Any

from msgspec import Struct

from clined.core import encoding
from clined.core.errors import ClinedError
from clined.core.messages import Json

VERSION = "v1"
AUTH_PREFIX = "cline-hub-auth."
LOG_EVENT_PREFIX = "log."  # of the events of a subscription that asked for the log's own format
MAX_FRAME_BYTES = 64 << 20
MAX_SUBSCRIPTIONS = 4096  # for each connection

encode = encoding.encode


class Payload(Struct, rename="camel"):
    """A command's payload, parsed. Unknown fields are ignored, as Cline's clients expect."""


class Command(Payload):
    command: str
    request_id: str
    client_id: str | None = None
    session_id: str | None = None
    timeout_ms: float | None = None
    payload: Json | None = None


class CommandFrame(Payload, tag_field="kind", tag="command"):
    envelope: Command


class Subscribe(Payload, tag_field="kind", tag="stream.subscribe"):
    session_id: str | None = None
    since_sequence: int | None = None
    format: str = "cline"


class Unsubscribe(Payload, tag_field="kind", tag="stream.unsubscribe"):
    session_id: str | None = None


ClientFrame = CommandFrame | Subscribe | Unsubscribe


def command(name: str, request_id: str, client_id: str, payload: Json) -> bytes:
    envelope = {"version": VERSION, "command": name, "requestId": request_id}
    return encode(
        {"kind": "command", "envelope": {**envelope, "clientId": client_id, "payload": payload}}
    )


def reply(request_id: str, outcome: Json | ClinedError | None) -> bytes:
    envelope: Json = {"version": VERSION, "requestId": request_id, "ok": True}
    if isinstance(outcome, ClinedError):
        error: Json = {"code": outcome.code, "message": str(outcome)}
        if outcome.retryable:
            error["details"] = {"retryable": True}
        envelope |= {"ok": False, "error": error}
    elif outcome is not None:
        envelope["payload"] = outcome
    return encode({"kind": "reply", "envelope": envelope})


def event(
    name: str, payload: Any, *, time: int, session_id: str | None, sequence: int | None = None
) -> bytes:
    """An event frame. One without a sequence is not from the log, and is never replayed."""
    envelope: Json = {"version": VERSION, "event": name, "timestamp": time}
    envelope["eventId"] = f"hevt_{sequence or f'{time}_{id(payload):x}'}"
    if sequence is not None:
        envelope["sequence"] = sequence
    if session_id is not None:
        envelope["sessionId"] = session_id
    envelope["payload"] = payload
    return encode({"kind": "event", "envelope": envelope})
