"""The event log and the projections that follow it."""
