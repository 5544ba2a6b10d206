"""What a hub offers: its services, and the modules that register its commands and routes."""

from clined.hub.broker import Broker
from clined.hub.browsers import Browsers
from clined.hub.budget import DailyBudget
from clined.hub.children import Children
from clined.hub.commands import (  # noqa: F401 (importing a module registers its commands)
    activity,
    admin,
    approvals,
    capabilities,
    changes,
    clients,
    conversation,
    dashboard,
    history,
    paging,
    pending,
    runs,
    schedules,
    sessions,
    settings,
    stock,
    teams,
    tokens,
    usage,
)
from clined.hub.notifier import Notifier
from clined.hub.remote import RemoteListener
from clined.hub.schedules.book import Book
from clined.hub.schedules.scheduler import Scheduler
from clined.hub.service import Service
from clined.hub.subagents import Subagents
from clined.hub.teams import Teams

SERVICES: list[type[Service]] = [
    DailyBudget,
    runs.Resends,
    Children,
    Subagents,
    Teams,
    Book,
    Scheduler,
    Notifier,
    Broker,
    changes.Histories,
    clients.Announcer,
    RemoteListener,
    Browsers,
]
