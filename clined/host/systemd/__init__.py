"""The user's systemd: units, the service protocol, scopes and lingering."""
