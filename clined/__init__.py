"""clined runs coding agents in the background, on an append-only event log."""

__version__ = "0.1.0"
