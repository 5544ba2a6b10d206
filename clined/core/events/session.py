"""Events about a session as a whole, and its queue of prompts."""

from typing import ClassVar, Literal

from msgspec import Struct

from clined.core.events.base import Event
from clined.core.messages import Image, Json, Message, Usage
from clined.core.spec import RunSpec

# "enqueue" and "queue" both wait for a run of their own; Cline's clients list them apart.
Delivery = Literal["enqueue", "queue", "steer"]
Role = Literal["creator", "participant", "observer"]


class SessionCreated(Event, frozen=True, tag="session.created"):
    spec: RunSpec
    client_id: str = "hub"
    interactive: bool = False
    metadata: Json = {}
    parent_id: str | None = None
    schedule_id: str | None = None


class SessionUpdated(Event, frozen=True, tag="session.updated"):
    barrier: ClassVar[bool] = True
    metadata: Json = {}  # merged in; a null removes its key
    spec: RunSpec | None = None


class Charge(Struct, frozen=True):
    """What an erased session spent in the quarter of an hour from `time`."""

    time: int
    provider: str
    model: str
    workspace: str
    usage: Usage


class SessionErased(Event, frozen=True, tag="session.erased"):
    """The tombstone: committing it deletes the stream's earlier events."""

    barrier: ClassVar[bool] = True
    usage: Usage = Usage()
    schedule_id: str | None = None
    charges: tuple[Charge, ...] = ()


class MessageAdded(Event, frozen=True, tag="message.added"):
    """One message of a history that began elsewhere."""

    message: Message


class ClientAttached(Event, frozen=True, tag="client.attached"):
    client_id: str
    role: Role


class PromptAccepted(Event, frozen=True, tag="prompt.accepted"):
    barrier: ClassVar[bool] = True
    run_id: str
    text: str
    images: tuple[Image, ...] = ()
    delivery: Delivery = "enqueue"
    spec: RunSpec | None = None  # where it differs from the session's
    client_id: str = "hub"
    request_id: str | None = None


class PromptEdited(Event, frozen=True, tag="prompt.edited"):
    barrier: ClassVar[bool] = True
    run_id: str
    text: str | None = None
    delivery: Delivery | None = None


class PromptWithdrawn(Event, frozen=True, tag="prompt.withdrawn"):
    barrier: ClassVar[bool] = True
    run_id: str


class PromptJoined(Event, frozen=True, tag="prompt.joined"):
    """A steering prompt became part of the open run. It repeats the text that the model got,
    because an edit may have crossed it on the link."""

    run_id: str
    text: str
    images: tuple[Image, ...] = ()
