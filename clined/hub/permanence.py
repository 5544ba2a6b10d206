"""Under systemd, makes the hub outlast logouts and reboots once it has work to keep."""

import asyncio
from typing import TYPE_CHECKING

from msgspec import Struct

from clined.core.errors import ServiceError
from clined.core.events import Event
from clined.core.events.session import PromptAccepted
from clined.core.session import Session
from clined.host.logs import log
from clined.host.settings import read_table
from clined.host.systemd import lingering, manager
from clined.host.systemd.service import UNIT
from clined.hub.feed import notice
from clined.hub.service import Service

if TYPE_CHECKING:
    from clined.hub.hub import Hub

_PATIENCE_SECONDS = 60


class SystemdSettings(Struct, forbid_unknown_fields=True):
    """The [systemd] table of clined.toml."""

    persist: bool = True


class Permanence(Service):
    def __init__(self, hub: "Hub") -> None:
        super().__init__(hub)
        self._wanted = read_table(hub.paths, "systemd", SystemdSettings).persist
        self._arranging: asyncio.Task[None] | None = None

    def observe(self, session: Session, event: Event) -> None:
        if isinstance(event, PromptAccepted):
            self._begin()

    def tick(self) -> None:
        if not self._arranging and any(service.keeps_hub_up for service in self.hub.services):
            self._begin()

    async def replying(self) -> None:
        """A client that leaves at once must hear first whether its work survives a logout."""
        self.tick()
        if self._arranging and not self._arranging.done():
            await asyncio.wait([self._arranging], timeout=_PATIENCE_SECONDS)

    def _begin(self) -> None:
        if self._wanted and not self._arranging:
            self._arranging = self.hub.tasks.spawn(self._arrange())

    async def _arrange(self) -> None:
        for text in await asyncio.to_thread(_make_permanent):
            log.info(text)
            for peer in self.hub.peers:
                self.hub.tasks.spawn(peer.send(notice(text, code="persistence")))


def _make_permanent() -> list[str]:
    """What the user should be told."""
    done, failed = [], []
    for name, is_on, turn_on in (
        ("lingering", lingering.is_on, lingering.turn_on),
        ("start at boot", lingering.starts_at_boot, lambda: manager.systemctl("enable", UNIT)),
    ):
        try:
            if not is_on():
                turn_on()
                done.append(name)
        except ServiceError as error:
            failed.append(str(error))
    change = f"turned on {' and '.join(done)}, so that runs outlast a logout or a reboot"
    return [f"{change} (to opt out: [systemd] persist = false)"] * bool(done) + failed
