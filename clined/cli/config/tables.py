"""The tables of clined.toml: what is in force, and edits that are checked before they are written.

Each feature owns the struct of its table. Nothing here knows a table's fields.
"""

import csv
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from tomlkit.exceptions import TOMLKitError

from clined.agent.hooks import HookSettings
from clined.agent.providers.catalog import Declared
from clined.connectors.settings import ChatSettings, Service
from clined.core.errors import ConfigError, UsageError
from clined.core.limits import parse_memory
from clined.core.messages import Json
from clined.core.providers import provider_info, split_model
from clined.core.spec import RunSpec
from clined.host import settings, spelling
from clined.host.budget import Budget
from clined.host.editing import exclusively
from clined.host.mcp_settings import McpSettings
from clined.host.notify import Name, Target
from clined.host.resolve import check_url
from clined.hub.hub import HubSettings
from clined.hub.permanence import SystemdSettings
from clined.hub.remote import RemoteSettings
from clined.store.files import write_private

TABLES: dict[str, Any] = {
    "run": RunSpec,
    "hooks": HookSettings,
    "mcp": McpSettings,
    "models": dict[str, Declared],
    "budget": Budget,
    "notify": dict[Name, Target],
    "chat": dict[Service, ChatSettings],
    "hub": HubSettings,
    "systemd": SystemdSettings,
    "remote": RemoteSettings,
}
# These come with each run, from its client or from the hub.
PER_RUN = ("cwd", "workspace", "checkout", "path", "locale", "umask", "trusted_code")

Key = tuple[str, ...]


def parse_key(text: str) -> Key:
    """`a.b."c.d"`, as in TOML."""
    return tuple(next(csv.reader([" ".join(text.split())], delimiter=".")))


def dotted(key: Key) -> str:
    return ".".join(part if re.fullmatch(r"[\w*-]+", part) else f'"{part}"' for part in key)


def leaves(value: Any, key: Key) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from leaves(inner, (*key, name))
    else:
        yield key, value


def read(path: Path) -> tomlkit.TOMLDocument:
    try:
        return tomlkit.parse(settings.read_text(path))
    except TOMLKitError as error:
        raise ConfigError(f"{path}: {error}") from None


def written(path: Path, document: tomlkit.TOMLDocument | None = None) -> Json:
    """What the file says, or would as `document`, with every name spelled as clined does."""
    return _respelled(
        settings.by_table(path, (read(path) if document is None else document).unwrap())
    )


def _respelled(tables: Json) -> Json:
    return {
        name: spelling.respelled(given, TABLES.get(name, Any)) for name, given in tables.items()
    }


def checked(name: str, given: Any, path: Path, text: str = "") -> Json:
    """A table with its defaults filled in. Raises `ConfigError` for anything it cannot hold."""
    if name not in TABLES:
        raise ConfigError(f"{path}: there is no table [{name}]. Tables: {', '.join(TABLES)}")
    source = f"{path}, [{name}]"
    value = settings.parsed(given, TABLES[name], source, text, name)
    whole: Json = msgspec.to_builtins(value)
    if isinstance(value, RunSpec):
        _check_run(value)
        whole = {field: whole[field] for field in whole if field not in PER_RUN}
    known = {key[:length] for key, _ in leaves(whole, ()) for length in range(len(key) + 1)}
    if stray := [key for key, _ in leaves(given, ()) if key not in known]:
        raise ConfigError(f"{source}: there is no setting {dotted(stray[0])}")
    return whole


def _check_run(spec: RunSpec) -> None:
    """What types alone do not catch."""
    if spec.provider:
        provider_info(split_model(spec.provider, "")[0] or "")
    if spec.base_url:
        check_url(spec.base_url)
    if spec.memory is not None:
        parse_memory(spec.memory)


def assign(path: Path, key: Key, text: str) -> None:
    """`text` is a TOML value or, where that does not fit, a string without its quotes."""
    with exclusively(path):
        document, refusals = read(path), []
        key = _as_written(document, key)
        for value in _readings(text):
            _parent(document, key, create=True)[key[-1]] = value
            if not (problem := _problem(document, key[0], path)):
                return _write(path, document)
            refusals.append(problem)
        raise refusals[0]


def remove(path: Path, key: Key) -> None:
    with exclusively(path):
        document = read(path)
        key = _as_written(document, key)
        if key[-1] not in (table := _parent(document, key, create=False)):
            raise UsageError(f"{dotted(key)} is not set in {path}")
        problem = _problem(document, key[0], path)
        del table[key[-1]]
        if not problem and (problem := _problem(document, key[0], path)):
            raise problem  # the table needs it
        _write(path, document)


def _problem(document: tomlkit.TOMLDocument, name: str, path: Path) -> ConfigError | None:
    try:
        checked(name.lower(), written(path, document).get(name.lower(), {}), path)
    except ConfigError as error:
        return error
    return None


def _as_written(document: tomlkit.TOMLDocument, key: Key) -> Key:
    """`key` in the file's own spelling, as far as the file has it."""
    table: Any = document.unwrap()
    found: Key = ()
    for depth, name in enumerate(key, 1):
        wanted = proper(key[:depth])
        names = list(table) if isinstance(table, dict) else []
        alike = [other for other in names if proper((*found, other)) == wanted]
        found += (name if name in names else alike[0] if alike else wanted[-1],)
        table = table[found[-1]] if found[-1] in names else None
    return found


def proper(key: Key) -> Key:
    """`key` as clined spells it."""
    nested: Any = None
    for name in reversed((key[0].lower(), *key[1:])):
        nested = {name: nested}
    return next(leaves(_respelled(nested), ()))[0]


def _readings(text: str) -> list[Any]:
    try:
        return [tomlkit.value(text), text]
    except TOMLKitError:
        return [text]


def _parent(document: tomlkit.TOMLDocument, key: Key, *, create: bool) -> Any:
    table: Any = document
    for depth, name in enumerate(key[:-1], 1):
        if create and name not in table:
            table[name] = {}
        if not isinstance(table := table.get(name, {}), dict):
            raise UsageError(f"{dotted(key[:depth])} is a value, not a table")
    return table


def _write(path: Path, document: tomlkit.TOMLDocument) -> None:
    write_private(path.resolve(), document.as_string().encode(), durable=True)
