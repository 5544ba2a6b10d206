"""The model providers, under Cline's ids."""

from collections.abc import Mapping

from msgspec import Struct

from clined.core.errors import ConfigError


class ProviderInfo(Struct, frozen=True):
    module: str  # under clined.agent.providers
    model: str | None = None
    key_variable: str | None = None
    url_variable: str | None = None
    url: str | None = None
    needs_key: bool = False
    price_list: str | None = None  # its id in genai-prices; without one, its address decides
    extra: str | None = None  # of the package, for the libraries that it needs
    any_server: bool = False  # its variable's key may be meant for quite another

    def key_in(self, environment: Mapping[str, str], base_url: str | None) -> str | None:
        """OpenAI's key must not go to whatever compatible server happens to be configured."""
        meant_for = environment.get(self.url_variable or "") or self.url or ""
        if self.any_server and base_url and base_url.rstrip("/") != meant_for.rstrip("/"):
            return None
        return environment.get(self.key_variable or "")


_CLAUDE = "claude-sonnet-5-6"
_OPENAI = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "https://api.openai.com/v1")

PROVIDERS = {
    "anthropic": ProviderInfo(
        "anthropic",
        _CLAUDE,
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        "https://api.anthropic.com",
        needs_key=True,
        price_list="anthropic",
    ),
    "bedrock": ProviderInfo(
        "bedrock",
        f"global.anthropic.{_CLAUDE}",
        "AWS_BEARER_TOKEN_BEDROCK",
        "ANTHROPIC_BEDROCK_BASE_URL",
        price_list="aws",
        extra="bedrock",
    ),
    "vertex": ProviderInfo(
        "vertex",
        _CLAUDE,
        url_variable="ANTHROPIC_VERTEX_BASE_URL",
        price_list="google",
        extra="vertex",
    ),
    "openai-native": ProviderInfo(
        "openai", "gpt-5.4", *_OPENAI, needs_key=True, price_list="openai"
    ),
    "openai-compatible": ProviderInfo("openai", None, *_OPENAI, any_server=True),
    "openrouter": ProviderInfo(
        "openai",
        None,
        "OPENROUTER_API_KEY",
        url="https://openrouter.ai/api/v1",
        needs_key=True,
        price_list="openrouter",
    ),
    "ollama": ProviderInfo("openai", None, "OLLAMA_API_KEY", url="http://localhost:11434/v1"),
    "lmstudio": ProviderInfo("openai", None, "LMSTUDIO_API_KEY", url="http://localhost:1234/v1"),
    "litellm": ProviderInfo("openai", None, "LITELLM_API_KEY", url="http://localhost:4000/v1"),
    "script": ProviderInfo("script"),
}
_ALIASES = {"openai": "openai-compatible"}
DEFAULT_PROVIDER = "anthropic"
KEY_VARIABLES = frozenset(
    {"ANTHROPIC_AUTH_TOKEN", "CLINE_API_KEY"}
    | {info.key_variable for info in PROVIDERS.values() if info.key_variable}
)


def provider_info(provider: str) -> ProviderInfo:
    if provider not in PROVIDERS:
        raise ConfigError(f"unknown provider {provider!r}: name one of {', '.join(PROVIDERS)}")
    return PROVIDERS[provider]


def split_model(provider: str | None, model: str) -> tuple[str | None, str]:
    """Read `anthropic/x` as provider and model, unless another provider was named."""
    provider = provider and _ALIASES.get(provider.lower(), provider.lower())
    prefix, rest = model.partition("/")[0].lower(), model.partition("/")[2]
    if rest and prefix in PROVIDERS and provider in (None, prefix) and provider != "script":
        own_model = prefix == "openrouter" and "/" not in rest  # such as openrouter/auto
        return prefix, model if own_model else rest
    return provider, model
