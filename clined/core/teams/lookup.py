"""Finds what a model names, or tells it what there is."""

from collections.abc import Mapping
from typing import TypeVar

from clined.core.errors import ToolError
from clined.core.teams.state import LEAD, Member, Team

T = TypeVar("T")


def find(items: Mapping[str, T], name: str, what: str) -> T:
    if name not in items:
        known = ", ".join(list(items)[-20:]) or "none"
        raise ToolError(f"There is no {what} {name[:60]!r}. There are: {known}.")
    return items[name]


def teammate(team: Team, name: str) -> Member:
    return find({member.id: member for member in team.present}, name, "teammate")


def agent_named(team: Team, name: str) -> str:
    """Cline calls the lead by its session id."""
    return LEAD if name in (LEAD, team.id) else teammate(team, name).id
