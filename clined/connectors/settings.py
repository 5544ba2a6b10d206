"""A connector's settings and tokens. No message here repeats a token."""

import os
import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from clined.core.errors import ConfigError
from clined.core.messages import Json
from clined.host import settings
from clined.host.paths import Paths

Service = Literal["telegram", "slack"]

TOKENS = {
    "TELEGRAM_BOT_TOKEN": r"\d+:[\w-]+",
    "SLACK_BOT_TOKEN": r"xoxb-[\w-]+",
    "SLACK_APP_TOKEN": r"xapp-[\w-]+",
}


class ChatSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """A [chat.SERVICE] table of clined.toml."""

    allowed_users: tuple[int | str, ...] = ()
    cwd: Annotated[str, Meta(pattern="^[/~]")] | None = None
    options: Json = {}
    api_url: Annotated[str, Meta(pattern=r"^https?://[^\s/]\S*\Z")] | None = None


def read_settings(paths: Paths, service: Service) -> ChatSettings:
    tables = settings.read_table(paths, "chat", dict[Service, ChatSettings])
    return tables.get(service, ChatSettings())


def read_token(paths: Paths, variable: str, given: str | None) -> str:
    """The one that was given, else the environment's, else the one in its file."""
    file = paths.settings / f"{variable.lower().removesuffix('_token').replace('_', '-')}.token"
    token = given or os.environ.get(variable) or ""
    if not token and (token := settings.read_text(file)) and file.stat().st_mode & 0o077:
        raise ConfigError(f"other users may read {file}: run `chmod 600` on it")
    if not re.fullmatch(TOKENS[variable], token.strip(), re.ASCII):
        fault = "does not look like one" if token else "is missing"
        raise ConfigError(f"the token {fault}: set {variable}, or put it alone in {file}")
    return token.strip()
