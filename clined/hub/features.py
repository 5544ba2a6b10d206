"""What a hub offers: its services, and the modules that register its commands and routes."""

from clined.hub.commands import (
    activity,
    admin,
    approvals,
    clients,
    history,
    pending,
    runs,
    sessions,
)
from clined.hub.service import Service

COMMAND_MODULES = (activity, admin, approvals, clients, history, pending, runs, sessions)

SERVICES: list[type[Service]] = [
    runs.Resends,
]
