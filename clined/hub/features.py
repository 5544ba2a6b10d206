"""What a hub offers: its services, and the modules that register its commands and routes."""

from clined.hub.broker import Broker
from clined.hub.commands import (
    activity,
    admin,
    approvals,
    capabilities,
    clients,
    history,
    pending,
    runs,
    sessions,
    stock,
    tokens,
)
from clined.hub.remote import RemoteListener
from clined.hub.service import Service

COMMAND_MODULES = (
    activity,
    admin,
    approvals,
    capabilities,
    clients,
    history,
    pending,
    runs,
    sessions,
    stock,
    tokens,
)

SERVICES: list[type[Service]] = [
    runs.Resends,
    Broker,
    clients.Announcer,
    RemoteListener,
]
