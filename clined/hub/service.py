"""The interface of a feature that lives in the hub."""

from typing import TYPE_CHECKING, ClassVar

from clined.core.events import Event, Record
from clined.core.session import Session

if TYPE_CHECKING:
    from clined.hub.hub import Hub
    from clined.hub.peer import Peer


class Service:
    """Its memory holds only what it can rebuild from the log."""

    in_local: ClassVar[bool] = True  # whether a hub inside a client has it too

    def __init__(self, hub: "Hub") -> None:
        self.hub = hub

    @property
    def keeps_hub_up(self) -> bool:
        """Whether a hub that was started on demand must not exit for being idle."""
        return False

    def load(self) -> None:
        """Fold its streams, before any session is opened."""

    def start(self) -> None:
        """Begin to act. The sessions that had work are open."""

    def opened(self, session: Session) -> None:
        """A session was read from the log, with whatever an earlier hub left open in it."""

    def observe(self, session: Session, event: Event) -> None:
        """An event was recorded. What is recorded here commits with it."""

    def committed(self, records: list[Record]) -> None:
        """This hub's events are in the log."""

    async def replying(self) -> None:
        """A command that writes is about to be answered, and waits for this."""

    def departed(self, peer: "Peer") -> None:
        """A client's connection has closed."""

    def tick(self) -> None:
        """Called several times a second; it must be cheap."""

    async def stop(self) -> None:
        """The hub is stopping. The log can still be written."""
