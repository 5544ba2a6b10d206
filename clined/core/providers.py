"""The model providers, under Cline's ids."""

from msgspec import Struct

from clined.core.errors import ConfigError


class ProviderInfo(Struct, frozen=True):
    module: str  # under clined.agent.providers
    model: str | None = None
    key_variable: str | None = None
    url_variable: str | None = None
    needs_key: bool = False


PROVIDERS = {
    "anthropic": ProviderInfo(
        "anthropic", "claude-sonnet-5-6", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", needs_key=True
    ),
    "script": ProviderInfo("script"),
}
DEFAULT_PROVIDER = "anthropic"
KEY_VARIABLES = frozenset(
    {"ANTHROPIC_AUTH_TOKEN", "CLINE_API_KEY"}
    | {info.key_variable for info in PROVIDERS.values() if info.key_variable}
)


def provider_info(provider: str) -> ProviderInfo:
    if provider not in PROVIDERS:
        raise ConfigError(
            f"unknown provider {provider!r}: pass -P with one of {', '.join(PROVIDERS)}"
        )
    return PROVIDERS[provider]


def split_model(provider: str | None, model: str) -> tuple[str | None, str]:
    """Read `anthropic/x` as provider and model, unless another provider was named."""
    prefix, _, rest = model.partition("/")
    if rest and prefix in PROVIDERS and provider in (None, prefix) and provider != "script":
        return prefix, rest
    return provider, model
