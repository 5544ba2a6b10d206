"""What the hub needs from whoever starts its spokes."""

import socket
from collections.abc import Callable
from typing import Protocol

from clined.core.events.run import ProcessId
from clined.core.spec import RunSpec


class Launcher(Protocol):
    isolation: str  # for `hub status`

    async def start(self, accept: Callable[[socket.socket], None]) -> None:
        """From now on, pass `accept` the link of each spoke that calls in, new or returning."""

    def launch(self, provider: str | None) -> None:
        """Make one spoke without a session call in, ready for `provider` if that is known."""

    def check(self, spec: RunSpec) -> None:
        """Raise `ConfigError` if `spec` asks for a limit that cannot be enforced."""

    async def place(self, session_id: str, process: ProcessId | None, spec: RunSpec) -> None:
        """Put a spoke under a run's limits, before it is told of the run."""

    async def end(self, session_id: str, process: ProcessId | None, *, dismissed: bool) -> None:
        """End a session's spoke and all that it started. A `dismissed` one may do so itself."""

    async def close(self) -> None:
        """Start no more spokes. Those that have sessions go on."""
