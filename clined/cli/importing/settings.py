"""What an import takes from the settings: the guards of a run, and the secrets to mask."""

import functools
from pathlib import Path

from msgspec import structs

from clined.agent.mcp.secrets import secrets_of
from clined.agent.stored_secrets import secrets_in
from clined.core.masking import Masker
from clined.core.messages import Json
from clined.core.providers import DEFAULT_PROVIDER, PROVIDERS, split_model
from clined.core.spec import RunSpec
from clined.host import environment, mcp_settings
from clined.host.paths import Paths
from clined.host.resolve import resolve_spec
from clined.host.settings import read_json


@functools.cache
def _new_spec(paths: Paths, provider: str | None, model: str | None) -> RunSpec:
    """A provider that clined lacks is kept by name, and refused when a run is to start."""
    known = split_model(provider, "")[0] in (*PROVIDERS, None)
    options = {"cwd": "/", "provider": provider if known else DEFAULT_PROVIDER, "model": model}
    given = {name: value for name, value in options.items() if value}
    spec = resolve_spec(paths, given, environment.of_client())
    return spec if known else structs.replace(spec, provider=provider, base_url=None)


def spec_with(paths: Paths, options: Json) -> RunSpec:
    """`options` over what a new session would get. Its folder need not exist on this machine."""
    given = {name: value for name, value in options.items() if value is not None}
    model = given.pop("provider", None), given.pop("model", None)
    return _new_spec(paths, *model).amended(given, "its settings")


def masker_for(*data_folders: Path) -> Masker:
    """Cline stores what tools print as it is, and that may be a key."""
    masker = Masker(secrets_in(environment.of_client()))
    for folder in data_folders:
        paths = Paths(data=folder)
        for path in (paths.providers, paths.settings / "cline_mcp_settings.json"):
            masker.add(secrets_in(read_json(path, Json)))
        for listed in mcp_settings.usual(paths).values():
            masker.add(secrets_of(listed.server))
    return masker
