"""Carries out the requests that a hub routes to this client, each on a thread of its own."""

import contextlib
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from clined.core.errors import ClinedError
from clined.core.messages import Json
from clined.sdk.connection import Envelope

if TYPE_CHECKING:
    from clined.sdk.client import Client


@dataclass(frozen=True)
class ToolContext:
    """What a tool may know of its call. A long one should stop when `cancelled` is set."""

    session_id: str
    call_id: str
    progress: Callable[[Any], None]
    cancelled: threading.Event = field(default_factory=threading.Event)


Handler = Callable[[Json, ToolContext], Any]


class Lender:
    def __init__(self, client: "Client") -> None:
        # By session and capability. Those under no session serve all.
        self.handlers: dict[str | None, dict[str, Handler]] = {}
        self._client = client
        self._running: dict[str, tuple[threading.Thread, threading.Event]] = {}

    def take(self, envelope: Envelope) -> None:
        fields = msgspec.json.decode(envelope.payload)
        request_id = fields["requestId"]
        if envelope.event == "capability.requested":
            cancelled = threading.Event()
            work = (envelope.session_id or "", fields, cancelled)
            thread = threading.Thread(target=self._serve, args=work, daemon=True)
            self._running[request_id] = thread, cancelled
            thread.start()
        elif running := self._running.get(request_id):
            running[1].set()

    def cancel(self, patience: float = 0) -> None:
        """The hub has given up all that is open, as it does when a connection ends."""
        running = list(self._running.values())
        for _, cancelled in running:
            cancelled.set()
        for thread, _ in running:
            if thread is not threading.current_thread():
                thread.join(patience)

    def _serve(self, session_id: str, request: Json, cancelled: threading.Event) -> None:
        request_id, name = request["requestId"], request["capabilityName"]

        def tell(command: str, **fields: Any) -> None:
            if not cancelled.is_set():
                self._client.call(command, requestId=request_id, **fields)

        def progress(update: Any) -> None:
            with contextlib.suppress(ClinedError):
                tell("capability.progress", payload={"update": update})

        payload = request["payload"]
        call_id = payload.get("context", {}).get("toolCallId", "")
        try:
            handler = (self.handlers.get(None, {}) | self.handlers.get(session_id, {}))[name]
            context = ToolContext(session_id, call_id, progress, cancelled)
            result = handler(payload.get("input", {}), context)
            tell("capability.respond", ok=True, payload={"result": result})
        except Exception as error:
            own = isinstance(error, ClinedError)
            problem = str(error) if own else f"{type(error).__name__}: {error}"
            with contextlib.suppress(ClinedError):
                tell(
                    "capability.respond", ok=False, error=problem.encode(errors="replace").decode()
                )
        finally:
            del self._running[request_id]
