"""Chat services as clients of the hub: one bridge, and a thin adapter for each service."""
