"""The one client of the hub protocol."""
