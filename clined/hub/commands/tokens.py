"""`token.*`: named tokens, and what their holders have asked for."""

from typing import Annotated

import msgspec
from msgspec import Meta

from clined.core.messages import Json
from clined.hub.access import AUDIT, Scope
from clined.hub.commands import Call, command
from clined.hub.remote import RemoteListener
from clined.protocol.frames import Payload


class Naming(Payload):
    name: str
    scope: Scope = "full"


class Page(Payload):
    since_sequence: Annotated[int, Meta(ge=0, lt=1 << 62)] = 0
    limit: Annotated[int, Meta(ge=1, le=1000)] = 1000


@command("token.create", need="own", payload=Naming)
async def create(call: Call, naming: Naming) -> Json:
    """The reply is the only place where the token ever appears."""
    url = call.hub.service(RemoteListener).url
    token = call.hub.access.create(naming.name, naming.scope)
    return {"name": naming.name, "scope": naming.scope, "token": token, "remoteUrl": url}


@command("token.list", need="own")
async def list_tokens(call: Call, _: Payload) -> Json:
    holders = [peer.identity.name for peer in call.hub.peers]
    return {
        "tokens": [
            msgspec.to_builtins(token) | {"connections": holders.count(token.name)}
            for token in call.hub.access.tokens.values()
        ]
    }


@command("token.revoke", need="own", payload=Naming)
async def revoke(call: Call, naming: Naming) -> Json:
    return {"name": naming.name, "closed": call.hub.access.revoke(naming.name)}


@command("token.log", need="read", payload=Page)
async def audit(call: Call, page: Page) -> Json:
    """Oldest first. Any subscriber can read these events, so it needs no more than that."""
    log = call.hub.log
    found = log.sequences(AUDIT, page.since_sequence, log.head(), page.limit)
    records = log.read(AUDIT, page.since_sequence, found[-1]) if found else ()
    return {
        "entries": [
            {"sequence": r.sequence, "timestamp": r.time, "event": r.event} for r in records
        ]
    }
