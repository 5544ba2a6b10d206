"""`settings.*`: the rules, skills, workflows, plugins and MCP servers of a workspace."""

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path

from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.core.spec import RunSpec
from clined.host.paths import Paths
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload

_TOGGLEABLE = {"skill": "skills", "mcp": "mcp"}


class Place(Payload):
    cwd: str | None = None
    workspace_root: str | None = None

    @property
    def workspace(self) -> str:
        if not os.path.isabs(workspace := self.workspace_root or self.cwd or "/"):
            raise UsageError("workspaceRoot must be an absolute path")
        return workspace


class Toggle(Place):
    type: str = ""
    id: str | None = None
    name: str | None = None
    path: str | None = None
    enabled: bool | None = None


# It changes nothing, but it reads the hub's files, which are not for observers.
@command("settings.list", need="write", payload=Place)
async def list_settings(call: Call, place: Place) -> Json:
    return {"snapshot": await asyncio.to_thread(_snapshot, call.hub.paths, place.workspace)}


@command("settings.toggle", need="write", payload=Toggle)
async def toggle(call: Call, change: Toggle) -> Json:
    """It edits the file that has the item, so it holds for every client from the next run."""
    await asyncio.to_thread(_switch, call.hub.paths, change)
    snapshot = await asyncio.to_thread(_snapshot, call.hub.paths, change.workspace)
    return {"snapshot": snapshot, "changedTypes": [change.type]}


def _switch(paths: Paths, change: Toggle) -> None:
    from clined.host import guidance, mcp_settings

    if change.type not in _TOGGLEABLE.values():
        raise UsageError("only skills and mcp can be switched: tools follow toolPolicies")
    # Only what is listed can be named, so that no other file can be written.
    key = next((key for key in ("id", "name", "path") if getattr(change, key)), "id")
    listed = _snapshot(paths, change.workspace)[change.type]
    found = [item for item in listed if item[key] == getattr(change, key)]
    if len(found) != 1:
        raise UsageError(f"none of the {change.type} has that {key} alone: see settings.list")
    [item] = found
    enabled = not item["enabled"] if change.enabled is None else change.enabled
    if change.type == "mcp":
        mcp_settings.switch(Path(item["path"]), item["name"], enabled)
    else:
        guidance.switch(Path(item["path"]), enabled)


def _snapshot(paths: Paths, workspace: str) -> Json:
    from clined.host import code, guidance, mcp_settings
    from clined.host.places import Places

    places = Places(paths, RunSpec(cwd=workspace, workspace=workspace), {})

    def ignore(problem: str) -> None:
        """A run reports it."""

    def item(kind: str, name: str, path: Path, enabled: bool = True) -> Json:
        inside = path.is_relative_to(places.roots[0]) and not path.is_relative_to(paths.home)
        where = {"path": str(path), "source": "workspace" if inside else "global"}
        shape = {"id": f"{kind}:{name}", "name": name, "kind": kind, **where}
        return shape | {"enabled": enabled, "toggleable": kind in _TOGGLEABLE}

    def documents(kind: str, found: Iterable[guidance.Document]) -> list[Json]:
        return [
            item(kind, d.name, d.path, not d.disabled) | {"description": d.description}
            for d in found
        ]

    servers = mcp_settings.servers(places, ignore).items()
    plugins = (path for place in places.all("plugins") for path in code.python_plugins(place))
    return {
        "rules": documents("rule", guidance.rules(places, ignore)),
        "skills": documents("skill", guidance.skills(places, ignore, disabled_too=True).values()),
        "workflows": documents("workflow", guidance.workflows(places, ignore).values()),
        "plugins": [item("plugin", path.stem, path) for path in plugins],
        "mcp": [item("mcp", name, s.source, not s.server.disabled) for name, s in servers],
        "tools": [],  # they depend on the run, and tool policies switch them
    }
