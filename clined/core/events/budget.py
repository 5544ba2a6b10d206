"""Events of the hub's ledger, which outlives the sessions that it counts."""

from clined.core.events.base import Event


class CostCounted(Event, frozen=True, tag="cost.counted"):
    cost: float
    hub_id: str
