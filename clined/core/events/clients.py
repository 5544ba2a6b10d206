"""Events about what clients lend, and what they do."""

from clined.core.capabilities import Offer
from clined.core.events.base import Event


class CapabilitiesOffered(Event, frozen=True, tag="capabilities.offered"):
    """All that a client lends to the session from now on."""

    client_id: str
    offers: tuple[Offer, ...] = ()


class CallRouted(Event, frozen=True, tag="call.routed"):
    call_id: str
    capability: str
    client_id: str


class CommandAdmitted(Event, frozen=True, tag="command.admitted"):
    """The holder of a named token asked for a change. It may still have failed."""

    token: str
    command: str
    client_id: str | None = None
    session_id: str | None = None


class TokenChanged(Event, frozen=True, tag="token.changed"):
    name: str
    scope: str | None = None  # none if it was revoked
