"""What models cost, from the table that ships with genai-prices."""

import genai_prices
from msgspec import structs

from clined.core.messages import Usage


def priced(usage: Usage, provider: str, model: str) -> Usage:
    """`usage` with its cost, which stays 0 for a model of unknown price."""
    return structs.replace(usage, cost=_cost(usage, provider, model))


def _cost(usage: Usage, provider: str, model: str) -> float:
    tokens = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    try:
        return float(genai_prices.calc_price(tokens, model, provider_id=provider).total_price)
    except LookupError:
        return 0.0
