"""Where notifications go, and sending one. An address is a secret: no message here repeats it."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from clined.core.errors import ClinedError, ConfigError
from clined.core.notices import KINDS, Kind, Notice
from clined.host.paths import Paths
from clined.host.settings import read_table

_TYPES = {"ended": "success", "failed": "failure", "budget": "warning", "waiting": "warning"}
_MENTION = re.compile(r"(?<!\w)@(?=[\w&])|<(?=[!@#])")

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,60}\Z")]


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    """A [notify.NAME] table of clined.toml."""

    url: str
    on: tuple[Kind, ...] = KINDS
    runs: Literal["all", "scheduled", "named"] = "all"

    def __repr__(self) -> str:
        return "Target(...)"


def read_targets(paths: Paths) -> dict[str, Target]:
    return read_table(paths, "notify", dict[Name, Target])


def send(target: Target, notice: Notice) -> None:
    """Blocks until the service has answered, or apprise has given up on it."""
    try:
        import apprise
    except ImportError:
        raise ConfigError("notifications need apprise: install clined[notify]") from None
    sender = apprise.Apprise()
    if not sender.add(target.url):
        raise ConfigError("its `url` is not one that apprise can use")
    # A model's words must not ping a chat's members.
    title, body = (_MENTION.sub("\\g<0>\u200b", text) for text in (notice.title, notice.body))
    if not sender.notify(body, title, _TYPES[notice.kind], body_format="text"):
        raise ClinedError("the service did not take the notification")
