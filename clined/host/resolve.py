"""Works out a run's settings and key from its options, its client and the settings files."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import structs

from clined.core.errors import ConfigError, MissingKeyError
from clined.core.messages import Json
from clined.core.providers import DEFAULT_PROVIDER, provider_info, split_model
from clined.core.spec import RunSpec, Secrets
from clined.host import settings
from clined.host.paths import Paths
from clined.host.permissions import with_policy

_MODEL_KEYS = ("provider", "model", "base_url")


def resolve_spec(
    paths: Paths, options: Json, environment: Mapping[str, str] | None, base: RunSpec | None = None
) -> RunSpec:
    """`options` over `base`, a session's spec; a new session starts from clined.toml."""
    if base is None:
        defaults = settings.run_defaults(paths)
        base = structs.replace(RunSpec().amended(defaults), provider="")
        if "provider" not in options and "/" not in str(options.get("model", "")):
            options = {key: defaults[key] for key in _MODEL_KEYS if key in defaults} | options
    spec = _with_model(paths, base, options, environment or {})
    spec = with_policy(paths, spec, options, environment or {})
    if not spec.model:
        raise ConfigError(f"provider {spec.provider} has no model set: pass -m")
    if spec.base_url:
        check_url(spec.base_url)
    if spec.checkout and not f"{spec.cwd}/".startswith(f"{spec.checkout.root}/"):
        spec = structs.replace(spec, checkout=None)
    if not spec.checkout and not (os.path.isabs(spec.cwd) and os.path.isdir(spec.cwd)):
        raise ConfigError(f"{spec.cwd!r} is not a directory on the hub's machine: pass one with -c")
    spec = structs.replace(spec, workspace=spec.workspace or spec.cwd)
    if environment is None:
        return spec
    locale = {k: v for k, v in environment.items() if k in ("LANG", "TZ") or k.startswith("LC_")}
    return structs.replace(spec, path=environment.get("PATH"), locale=locale)


def _with_model(
    paths: Paths, base: RunSpec, options: Json, environment: Mapping[str, str]
) -> RunSpec:
    """A change of provider also brings that provider's stored model and address."""
    spec = base.amended(options)
    named, model = split_model(options.get("provider"), options.get("model") or "")
    if base.provider and named in (None, base.provider):
        return structs.replace(spec, provider=base.provider, model=model or base.model)
    stored = settings.read_providers(paths)
    provider = named or stored.last_used_provider or DEFAULT_PROVIDER
    info, own = provider_info(provider), stored.of(provider)
    url = options.get("base_url") or own.base_url or environment.get(info.url_variable or "")
    return structs.replace(
        spec, provider=provider, model=model or own.model or info.model or "", base_url=url
    )


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise ConfigError(f"the provider's base URL is not valid: {error}") from None
    if parts.username or parts.password:
        raise ConfigError("the provider's base URL holds a login: put that in `headers` instead")
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise ConfigError(f"the provider's base URL {url!r} must start with http:// or https://")


def resolve_secrets(paths: Paths, spec: RunSpec, given: Secrets) -> Secrets:
    """Find the key: the one given, else the stored one, else the client's environment's."""
    info = provider_info(spec.provider)
    own = settings.read_providers(paths).of(spec.provider)
    if own.base_url and (own.base_url.rstrip("/") != (spec.base_url or "").rstrip("/")):
        own = settings.ProviderSettings()  # a stored key goes only to the address stored with it
    key = given.api_key or own.api_key or info.key_in(given.environment or {}, spec.base_url)
    key = key.strip() if key else None
    if not key and info.needs_key:
        raise MissingKeyError(
            f"no API key for {spec.provider}: run `clined auth {spec.provider}`, "
            f"set {info.key_variable} or pass -k"
        )
    if key and not (key.isascii() and key.isprintable()):
        raise ConfigError(f"the API key for {spec.provider} has characters that no key has")
    return structs.replace(given, api_key=key, headers=own.headers | given.headers)
