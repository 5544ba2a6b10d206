"""The secrets in clined's own files, any of which a command can print."""

import contextlib
from collections.abc import Iterator
from typing import Any

from clined.core.errors import ConfigError
from clined.core.masking import known_secrets
from clined.core.messages import Json
from clined.core.spec import Secrets
from clined.host import settings
from clined.host.paths import Paths
from clined.host.spelling import with_keys


def stored_secrets(paths: Paths) -> Iterator[str]:
    """A file that cannot be read leaves out only its own."""
    for file in (paths.token, *paths.settings.glob("*.token")):
        with contextlib.suppress(ConfigError):
            yield settings.read_text(file).strip()
    with contextlib.suppress(ConfigError):
        yield from secrets_in(settings.read_json(paths.providers, Json))
    with contextlib.suppress(ConfigError):
        targets = settings.read_table(paths, "notify", dict[str, Json])
        yield from (str(with_keys(target, ["url"]).get("url")) for target in targets.values())


def secrets_in(document: Any, name: str = "") -> Iterator[str]:
    if isinstance(document, dict):
        for key, value in document.items():
            yield from secrets_in(value, key)
    elif isinstance(document, list):
        for value in document:
            yield from secrets_in(value, name)
    elif isinstance(document, str) and name != "tokenSource":
        yield from known_secrets(Secrets(headers={name: document}))
