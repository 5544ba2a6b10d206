"""What is known of a model: its limits and its price.

The user's settings come first, then the table that ships with genai-prices. Nothing is guessed:
what neither gives stays unknown.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta, Struct, structs

from clined.core.messages import Usage
from clined.core.providers import provider_info
from clined.core.spec import Count, RunSpec
from clined.host import settings
from clined.host.paths import Paths

_Rate = Annotated[float, Meta(ge=0, le=1e9)]
Tariff = Callable[[Usage], float]


class _Price(Struct, forbid_unknown_fields=True):
    """In US dollars for a million tokens."""

    input: _Rate
    output: _Rate
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None

    def __call__(self, usage: Usage) -> float:
        cached = ((usage.cache_read, self.cache_read), (usage.cache_write, self.cache_write))
        adjustment = sum(count * (rate - self.input) for count, rate in cached if rate is not None)
        return (usage.input * self.input + adjustment + usage.output * self.output) / 1e6


class Declared(Struct, forbid_unknown_fields=True):
    """One [models."ID"] table of clined.toml."""

    context_window: Count | None = None
    max_tokens: Count | None = None
    price: _Price | None = None


@dataclass(frozen=True)
class Model:
    context_window: int | None = None
    max_tokens: int | None = None  # of a reply
    tariff: Tariff | None = None

    def priced(self, usage: Usage) -> Usage:
        """`usage` with its cost, unless the provider has given that."""
        if usage.cost:
            return usage
        if self.tariff is None or not usage.input:  # no call is made with no tokens
            return structs.replace(usage, unpriced=True)
        return structs.replace(usage, cost=self.tariff(usage))


def describe(paths: Paths, spec: RunSpec) -> Model:
    declared = settings.read_table(paths, "models", dict[str, Declared])
    own = declared.get(spec.model, Declared())
    if spec.provider == "script":
        return Model(own.context_window, tariff=_Price(0, 0))
    stored = settings.read_providers(paths).of(spec.provider)
    known = listed(spec)
    return Model(
        own.context_window or _positive(stored.context_window) or known.context_window,
        own.max_tokens or _positive(stored.max_tokens),
        own.price or known.tariff,
    )


def no_price(paths: Paths, spec: RunSpec) -> str:
    cure = f'set `price` under [models."{spec.model}"] in {paths.config}'
    return f"the price of {spec.model} is unknown: {cure}"


def _positive(limit: int | None) -> int | None:
    """Cline stores 0 or -1 for a limit that is not set."""
    return limit if limit and limit > 0 else None


def listed(spec: RunSpec) -> Model:
    """A provider that may be any server is recognised by its address, never by a model's name."""
    import genai_prices
    from genai_prices.data_snapshot import get_snapshot

    info = provider_info(spec.provider)
    url = None if info.price_list else spec.base_url or info.url
    try:
        seller, model = get_snapshot().find_provider_model(spec.model, None, info.price_list, url)
    except LookupError:
        return Model()

    def tariff(usage: Usage) -> float:
        tokens = genai_prices.Usage(
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
        )
        return float(model.calc_price(tokens, seller).total_price)

    return Model(model.context_window, tariff=tariff)
