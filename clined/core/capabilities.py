"""What clients lend to a session, and the requests and answers that pass between them and it."""

from typing import Literal

from msgspec import Struct

from clined.core.messages import Json


class Offer(Struct, frozen=True, omit_defaults=True):
    """A tool for the model, the body of a built-in tool, or a hook."""

    kind: Literal["tool", "toolExecutor", "hook"]
    name: str
    capability: str  # what the client calls it
    description: str = ""
    schema: Json = {}
    advertised: bool = False  # for any session that the client joins
    read_only: bool = False
    runs_commands: bool = False
    command: str | None = None  # the one that it runs, if the client says so
    ends_run: bool = False
    follows: tuple[str, ...] = ()  # the tools whose policies it is under too


class Request(Struct, frozen=True):
    id: str
    capability: str
    payload: Json
    call_id: str | None = None  # of the tool call that it carries out
    client_id: str | None = None  # without it, any client that has the capability will do
    command: str | None = None  # the offer's, as the policy judged it


class Answer(Struct, frozen=True):
    """An `absent` request reached nobody. A `lost` one may have run, and is never sent again."""

    status: Literal["progress", "done", "failed", "absent", "lost"]
    payload: Json = {}
    error: str = ""
