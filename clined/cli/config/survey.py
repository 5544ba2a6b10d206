"""Every setting that a new run here would have, and where it comes from. No secret is in it."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from clined.cli.config import tables
from clined.cli.flags import directory
from clined.core.errors import ConfigError, MissingKeyError
from clined.core.masking import MASK
from clined.core.messages import Json
from clined.core.providers import provider_info
from clined.core.spec import Secrets
from clined.host import environment, settings
from clined.host.paths import Paths
from clined.host.resolve import resolve_secrets, resolve_spec

_SECRET_SETTING = re.compile(r"url|(.*_)?(token|secret|password|api_key)")
_SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSW")
_URL_SECRETS = re.compile(r"(?<=://)[^/@\s]*(?=@)|(?<=\?)\S+")

Report = Callable[[str], None]


class Setting(NamedTuple):
    key: str
    value: Any
    source: str


def survey(paths: Paths, report: Report) -> list[Setting]:
    document = tables.written(paths.config)
    found: dict[str, Setting] = {}
    for name in tables.TABLES | document:
        given = document.get(name, {})
        try:
            whole = tables.checked(name, given, paths.config, settings.read_text(paths.config))
        except ConfigError as error:
            report(str(error))
            continue
        written = dict(tables.leaves(given, (name,)))
        for key, value in tables.leaves(whole, (name,)):
            if len(key) > 1:
                source = paths.config.name if key in written else "default"
                found[tables.dotted(key)] = _shown(key, value, source)
    try:
        if "run.provider" in found:
            for setting in _resolved(paths, found):
                found.pop(setting.key.rpartition(".")[0], None)  # a table is no longer empty
                found[setting.key] = setting
    except ConfigError as error:
        report(str(error))
    return [*found.values(), *_files(paths), *_variables()]


def _shown(key: tables.Key, value: Any, source: str) -> Setting:
    if value and _SECRET_SETTING.fullmatch(key[-1]):
        value = MASK
    elif isinstance(value, str) and "://" in value:
        value = _URL_SECRETS.sub(MASK, value)
    return Setting(tables.dotted(key), value, source)


def _resolved(paths: Paths, known: dict[str, Setting]) -> Iterator[Setting]:
    """What providers.json and the environment make of [run]."""
    variables, options = environment.of_client(), {"cwd": directory(".")}
    spec = resolve_spec(paths, options, variables)
    bare = dict(tables.leaves(msgspec.to_builtins(resolve_spec(paths, options, {})), ("run",)))
    providers = settings.read_providers(paths)
    own = providers.of(spec.provider)
    stored: Json = {"provider": providers.last_used_provider} | msgspec.structs.asdict(own)
    for key, value in tables.leaves(msgspec.to_builtins(spec), ("run",)):
        old = known.get(tables.dotted(key))
        if key[1] in tables.PER_RUN or (old and old.value == value):
            continue
        if value != bare.get(key):
            yield _shown(key, value, "environment")
        elif old and old.source == "default":
            yield _shown(key, value, paths.providers.name if stored.get(key[1]) else "default")
    try:
        api_key = resolve_secrets(paths, spec, Secrets(environment=variables)).api_key
    except MissingKeyError:
        api_key = None
    source = provider_info(spec.provider).key_variable if api_key else "default"
    if api_key and api_key == (own.api_key or "").strip():
        source = paths.providers.name
    yield _shown(("provider", "api_key"), api_key, source or "environment")
    for name in own.headers:
        yield Setting(tables.dotted(("provider", "headers", name)), MASK, paths.providers.name)


def _files(paths: Paths) -> Iterator[Setting]:
    def origin(value: object, variable: str) -> str:
        expected = {"CLINE_DIR": Paths().home, "CLINE_DATA_DIR": Paths(paths.home).data}[variable]
        return "flag" if value != expected else variable if os.environ.get(variable) else "default"

    yield Setting("files.home", str(paths.home), origin(paths.home, "CLINE_DIR"))
    yield Setting("files.data", str(paths.data), origin(paths.data, "CLINE_DATA_DIR"))
    yield Setting("files.settings", str(paths.config), "files.data")


def _variables() -> Iterator[Setting]:
    for name, value in sorted(environment.of_client().items()):
        if name.startswith("CLINE_"):
            yield _shown(
                ("env", name), MASK if _SECRET_VARIABLE.search(name) else value, "environment"
            )
