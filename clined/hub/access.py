"""Who a token belongs to, and what they may do."""

import hmac
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from clined.core.errors import ForbiddenError
from clined.host import discovery

if TYPE_CHECKING:
    from clined.hub.hub import Hub
    from clined.hub.peer import Peer

Need = Literal["read", "write", "admin"]


@dataclass(frozen=True)
class Identity:
    name: str
    needs: frozenset[Need] = frozenset({"read", "write", "admin"})

    def may(self, need: Need) -> bool:
        return need in self.needs


OWNER = Identity("owner")


class Access:
    def __init__(self, hub: "Hub") -> None:
        self.owner_token = "" if hub.local else discovery.token(hub.paths)

    def identify(self, token: str) -> Identity | None:
        given = token.encode(errors="replace")
        return OWNER if token and hmac.compare_digest(given, self.owner_token.encode()) else None

    def check(self, peer: "Peer", need: Need, session_id: str | None) -> None:
        if not peer.identity.may(need):
            raise ForbiddenError(f"the token {peer.identity.name!r} does not allow that")
