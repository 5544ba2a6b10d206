"""Who a token belongs to, and what they may do.

Named tokens are kept as hashes in a file beside the owner's, not in the log: restoring a backup
must not bring a revoked one back.
"""

import hashlib
import hmac
import os
import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import msgspec

from clined.core.errors import ForbiddenError, UsageError
from clined.core.events.clients import CommandAdmitted, TokenChanged
from clined.core.ids import now_ms
from clined.host import discovery, settings

if TYPE_CHECKING:
    from clined.hub.hub import Hub
    from clined.hub.peer import Peer

Need = Literal["read", "write", "admin", "own"]
Scope = Literal["full", "observe"]

AUDIT = "access:audit"
SCOPES: dict[Scope, frozenset[Need]] = {
    "full": frozenset({"read", "write", "admin"}),
    "observe": frozenset({"read"}),
}
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.A)


@dataclass(frozen=True)
class Identity:
    name: str
    needs: frozenset[Need] = SCOPES["full"]

    @property
    def _signature(self) -> str:
        return "" if self.name == OWNER.name else f"@{self.name}"

    def may(self, need: Need) -> bool:
        return need in self.needs

    def observing(self) -> "Identity":
        return replace(self, needs=SCOPES["observe"])

    def signed(self, client_id: str) -> str:
        """A client's id as the log has it, so that no token's holder can pass for another's."""
        return client_id + self._signature

    def unsigned(self, client_id: str) -> str:
        return client_id.removesuffix(self._signature)


OWNER = Identity("owner", SCOPES["full"] | {"own"})


class Token(msgspec.Struct, rename="camel"):
    name: str
    scope: Scope
    created_at: int


class Access:
    def __init__(self, hub: "Hub") -> None:
        self._hub = hub
        self._path = hub.paths.token.with_suffix(".tokens")
        self.owner_token = "" if hub.local else discovery.token(hub.paths)
        self.tokens = {} if hub.local else settings.read_json(self._path, dict[str, Token])
        self._grants: dict[str, tuple[Identity, int]] = {}

    def identify(self, token: str) -> Identity | None:
        digest = digest_of(token)
        if token and hmac.compare_digest(digest, digest_of(self.owner_token)):
            return OWNER
        if named := self.tokens.get(digest):
            return Identity(named.name, SCOPES[named.scope])
        identity, expires = self._grants.get(digest, (None, 0))
        return identity if now_ms() < expires else None

    def grant(self, identity: Identity, seconds: float) -> str:
        """A token that this hub alone knows, and that opens connections for `seconds`."""
        token, now = new_token(), now_ms()
        self._grants = {key: grant for key, grant in self._grants.items() if grant[1] > now}
        self._grants[digest_of(token)] = identity, now + int(seconds * 1000)
        return token

    def create(self, name: str, scope: Scope) -> str:
        if not _NAME.fullmatch(name):
            raise UsageError("a token's name is up to 64 letters, digits, '_', '-' and '.'")
        if name == OWNER.name or any(token.name == name for token in self.tokens.values()):
            raise UsageError(f"there is a token named {name!r}: revoke it, or choose another name")
        token = new_token()
        self._save(self.tokens | {digest_of(token): Token(name, scope, now_ms())})
        self._hub.record(AUDIT, TokenChanged(name, scope))
        return token

    def revoke(self, name: str) -> int:
        """Also ends what was granted under that name. Returns how many connections it closed."""
        kept = {digest: token for digest, token in self.tokens.items() if token.name != name}
        if len(kept) == len(self.tokens):
            raise UsageError(f"there is no token named {name[:64]!r}: see `clined hub token list`")
        self._save(kept)
        self._hub.record(AUDIT, TokenChanged(name))
        return self.dismiss(name)

    def dismiss(self, name: str) -> int:
        """End the grants and connections under that name. Returns how many connections."""
        self._grants = {key: grant for key, grant in self._grants.items() if grant[0].name != name}
        holders = [peer for peer in self._hub.peers if peer.identity.name == name]
        for peer in holders:
            peer.identity = Identity(name, frozenset())  # it may be slow to hang up
            peer.feed.close()
            self._hub.tasks.spawn(peer.channel.close())
        return len(holders)

    def may_write(self, peer: "Peer", session_id: str | None) -> bool:
        place = peer.attached.get(session_id or "")
        return peer.identity.may("write") and not (place and place.role == "observer")

    def check(self, peer: "Peer", need: Need, session_id: str | None) -> None:
        identity = peer.identity
        if need == "own" and not identity.may(need):
            raise ForbiddenError("only the hub's owner may do that")
        if not identity.may(need) or (need == "write" and not self.may_write(peer, session_id)):
            raise ForbiddenError(
                "an observer can only watch: that needs a full token, and its role"
            )

    def audit(
        self, identity: Identity, command: str, client_id: str | None, session_id: str | None
    ) -> None:
        """Log a request for a change, unless it is the owner's."""
        if identity.name != OWNER.name:
            self._hub.record(AUDIT, CommandAdmitted(identity.name, command, client_id, session_id))

    def _save(self, tokens: dict[str, Token]) -> None:
        settings.write_json(self._path, msgspec.to_builtins(tokens))
        self.tokens = tokens


def new_token() -> str:
    return os.urandom(32).hex()


def digest_of(token: str) -> str:
    """Tokens are 256 random bits, so a fast hash with no salt is enough."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
