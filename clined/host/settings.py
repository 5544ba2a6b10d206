"""The files that users write: Cline's providers.json and clined's clined.toml."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from clined.core.errors import ConfigError
from clined.core.ids import iso, now_ms
from clined.core.messages import Json
from clined.core.providers import PROVIDERS
from clined.core.spec import RunSpec
from clined.host import spelling
from clined.host.paths import Paths
from clined.store.files import write_private

T = TypeVar("T")


class _Aws(Struct, frozen=True, rename="camel"):
    access_key: str | None = None
    secret_key: str | None = None
    session_token: str | None = None
    profile: str | None = None
    authentication: str | None = None
    region: str | None = None
    endpoint: str | None = None


class _Gcp(Struct, frozen=True, rename="camel"):
    project_id: str | None = None
    region: str | None = None


class ProviderSettings(Struct, rename="camel"):
    api_key: str | None = None
    model: str | None = None
    base_url: str | None = None
    headers: dict[str, str] = {}
    context_window: int | None = None
    max_tokens: int | None = None
    region: str | None = None
    aws: _Aws = _Aws()
    gcp: _Gcp = _Gcp()


class _Entry(Struct):
    settings: ProviderSettings = msgspec.field(default_factory=ProviderSettings)


class Providers(Struct, rename="camel"):
    last_used_provider: str | None = None
    providers: dict[str, _Entry] = {}

    def __post_init__(self) -> None:
        self.last_used_provider = self.last_used_provider and self.last_used_provider.lower()
        self.providers = spelling.with_keys(self.providers, PROVIDERS)

    def of(self, provider: str) -> ProviderSettings:
        return self.providers.get(provider, _Entry()).settings


def read_text(path: Path) -> str:
    """A user's file, without any byte-order mark and with plain newlines; empty if missing."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return ""
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None


def parsed(value: Any, shape: type[T], source: object, text: str = "", *outer: str) -> T:
    """`value` is the part of `text` that lies under the keys `outer`."""
    value = spelling.respelled(value, shape)
    try:
        return msgspec.convert(value, shape)
    except msgspec.ValidationError as error:
        line = spelling.line_of(error, value, shape, text, *outer)
        raise ConfigError(f"{source}{f', line {line}' if line else ''}: {error}") from None


def read_json(path: Path, shape: type[T], default: str = "{}") -> T:
    import json  # unlike msgspec, it says on which line the fault is

    text = read_text(path)
    try:
        return parsed(json.loads(text if text.strip() else default), shape, path, text)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from None


def write_json(path: Path, document: Json) -> None:
    content = msgspec.json.format(msgspec.json.encode(document)) + b"\n"
    write_private(path.resolve(), content, durable=True)


def read_providers(paths: Paths) -> Providers:
    return read_json(paths.providers, Providers)


def save_provider(paths: Paths, provider: str, changes: Json) -> None:
    """Change one provider's settings and make it the default, keeping all else in the file."""
    read_providers(paths)  # refuses a file of another shape before anything is written
    document: Json = {"version": 1} | spelling.respelled(
        read_json(paths.providers, Json), Providers
    )
    document["providers"] = spelling.with_keys(document.get("providers", {}), [provider])
    entry = document["providers"].setdefault(provider, {"tokenSource": "manual"})
    entry["settings"] = entry.get("settings", {}) | {"provider": provider} | changes
    entry["updatedAt"] = iso(now_ms())
    write_json(paths.providers, document | {"lastUsedProvider": provider})


def read_table(paths: Paths, name: str, shape: type[T]) -> T:
    """One table of clined.toml. Each feature owns the shape of its table."""
    text = read_text(paths.config)
    table = _tables(paths.config, text).get(name, {})
    return parsed(table, shape, f"{paths.config}, [{name}]", text, name)


def run_defaults(paths: Paths) -> Json:
    """The run options that clined.toml sets, checked."""
    text, source = read_text(paths.config), f"{paths.config}, [run]"
    given: Json = spelling.respelled(_tables(paths.config, text).get("run", {}), RunSpec)
    parsed(given, RunSpec, source, text, "run").amended(given, source)  # also refuses unknown keys
    return given


def _tables(path: Path, text: str) -> Json:
    if not text:
        return {}
    import tomllib

    try:
        return by_table(path, tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}") from None


def by_table(path: Path, document: Json) -> Json:
    """`document` with its tables' names in lower case. Ignoring a key could drop a limit."""
    tables: Json = {}
    for key, value in document.items():
        if not isinstance(value, dict):
            raise ConfigError(
                f"{path}: `{key}` is out of place: settings go under a table, such as [run]"
            )
        if tables.setdefault(key.lower(), value) is not value:
            raise ConfigError(f"{path} has [{key.lower()}] in two spellings: make them one table")
    return tables
