"""The [budget] table of clined.toml."""

from msgspec import Struct

from clined.core.spec import Amount
from clined.host.paths import Paths
from clined.host.settings import read_table


class Budget(Struct, forbid_unknown_fields=True):
    daily_cost: Amount | None = None


def daily_cap(paths: Paths) -> float | None:
    return read_table(paths, "budget", Budget).daily_cost
