"""MCP servers as Cline's settings files describe them. A faulty entry spoils no other."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec
from msgspec import Struct, structs

from clined.core.errors import ConfigError
from clined.core.messages import Json
from clined.core.spec import Amount, RunSpec
from clined.host.editing import exclusively
from clined.host.paths import Paths
from clined.host.places import Places
from clined.host.settings import parsed, read_json, read_text, write_json
from clined.host.spelling import with_keys

TRANSPORTS = {
    "stdio": "stdio",
    "sse": "sse",
    "http": "streamableHttp",
    "streamablehttp": "streamableHttp",
    "streamable-http": "streamableHttp",
    "streamable_http": "streamableHttp",
}
_VARIABLE = re.compile(r"\$\{env:(\w+)\}")


class McpSettings(Struct, forbid_unknown_fields=True):
    wait: Amount = 15  # seconds for which a run's first turn waits for servers to start


class Server(Struct, frozen=True, rename="camel", omit_defaults=True):
    type: str = ""  # empty for a URL whose transport is to be found out
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    disabled: bool = False
    timeout: Amount = 60
    auto_approve: tuple[str, ...] = ()

    def expanded(self, environment: Mapping[str, str]) -> "Server":
        """With each `${env:NAME}` replaced."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in environment:
                raise ConfigError(f"the variable {found[1]} is not set")
            return msgspec.json.encode(environment[found[1]]).decode()[1:-1]

        text = _VARIABLE.sub(value, msgspec.json.encode(self).decode())
        return msgspec.json.decode(text, type=Server)

    def suspects(self) -> list[tuple[str, str]]:
        """The values that may be secrets, each with the name that it is given under."""
        words = [self.command, *self.args]
        pairs = [*self.env.items(), *self.headers.items(), *zip(words, self.args, strict=False)]
        pairs += [(name, value) for name, _, value in (word.partition("=") for word in self.args)]
        return [*pairs, ("url", self.url), *parse_qsl(self.url.partition("?")[2])]


class Listed(Struct, frozen=True):
    server: Server
    source: Path


class _File(Struct, rename="camel"):
    mcp_servers: Json = {}


def servers(places: Places, report: Callable[[str], None]) -> dict[str, Listed]:
    found = {}
    for path in filter(Path.is_file, places.all("mcp")):
        try:
            entries, text = _document(path)["mcpServers"], read_text(path)
        except ConfigError as error:
            report(f"{error}. Its MCP servers are left out.")
            continue
        for name, entry in entries.items():
            try:
                found[name] = Listed(parse(entry, f"{path}, server {name}", text, name), path)
            except ConfigError as error:
                report(f"{error}. The server is left out.")
    return found


def usual(paths: Paths) -> dict[str, Listed]:
    """The user's own servers, which every run has."""
    return servers(Places(paths, RunSpec(workspace_code=False), {}), lambda problem: None)


def parse(entry: Any, source: str, text: str = "", *outer: str) -> Server:
    """Either shape: the transport's fields on the entry itself, or under `transport`."""
    fields = _spelled(
        parsed(entry, Json, source, text, *outer), Server, "transport", "transportType"
    )
    nested = fields.get("transport")
    fields |= _spelled(nested, Server) if isinstance(nested, dict) else {}
    kind = fields.get("type") or fields.get("transportType") or (isinstance(nested, str) and nested)
    if kind and str(kind).lower() not in TRANSPORTS:
        raise ConfigError(f"{source}: the type {kind!r} is not stdio, streamableHttp or sse")
    if isinstance(env := fields.get("env"), dict):  # ports and switches are often not quoted
        fields["env"] = {k: v if isinstance(v, str) else str(v).lower() for k, v in env.items()}
    server = parsed(fields, Server, source, text, *outer)
    kind = TRANSPORTS[str(kind).lower()] if kind else "" if server.url else "stdio"
    if kind == "stdio" and not server.command:
        raise ConfigError(f"{source}: it has no `command`")
    if kind != "stdio" and not _is_address(server.url):
        raise ConfigError(f"{source}: its `url` must start with http:// or https://")
    return structs.replace(server, type=kind)


def _is_address(url: str) -> bool:
    try:
        return bool(_VARIABLE.match(url)) or urlsplit(url).scheme in ("http", "https")
    except ValueError:
        return False


def _spelled(fields: Json, shape: type[Struct], *more: str) -> Json:
    """`fields` with the keys of `shape` in their right letter case, and without nulls."""
    given = {key: value for key, value in fields.items() if value is not None}
    return with_keys(given, (*shape.__struct_encode_fields__, *more))


def _document(path: Path) -> Json:
    document = _spelled(read_json(path, Json), _File)
    return document | {"mcpServers": parsed(document, _File, path).mcp_servers}


def save(path: Path, name: str, entry: Json | None) -> bool:
    """Set or remove one entry, and keep all else. True if there was one of that name."""
    with exclusively(path):
        document = _document(path)
        existed = name in (entries := document["mcpServers"])
        entries[name] = entry
        if entry is None:
            del entries[name]
        if existed or entry:
            write_json(path, document)
        return existed


def switch(path: Path, name: str, enabled: bool) -> None:
    with exclusively(path):
        document = _document(path)
        entries = document["mcpServers"]
        kept = {key: value for key, value in entries[name].items() if key.lower() != "disabled"}
        entries[name] = kept | {"disabled": not enabled}
        write_json(path, document)
