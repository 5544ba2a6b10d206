"""`settings.list`: the rules, skills, workflows, plugins and MCP servers of a workspace."""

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


class Place(Payload):
    cwd: str | None = None
    workspace_root: str | None = None


# It changes nothing, but it reads the hub's files, which are not for observers.
@command("settings.list", need="write", payload=Place)
async def list_settings(call: Call, place: Place) -> Json:
    workspace = place.workspace_root or place.cwd or "/"
    if not os.path.isabs(workspace):
        raise UsageError("workspaceRoot must be an absolute path")
    return {"snapshot": await asyncio.to_thread(_snapshot, call.hub.paths, workspace)}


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
        return shape | {"enabled": enabled, "toggleable": False}

    def documents(kind: str, found: Iterable[guidance.Document]) -> list[Json]:
        return [item(kind, d.name, d.path) | {"description": d.description} for d in found]

    servers = mcp_settings.servers(places, ignore).items()
    plugins = (path for place in places.all("plugins") for path in code.python_plugins(place))
    return {
        "rules": documents("rule", guidance.rules(places, ignore)),
        "skills": documents("skill", guidance.skills(places, ignore).values()),
        "workflows": documents("workflow", guidance.workflows(places, ignore).values()),
        "plugins": [item("plugin", path.stem, path) for path in plugins],
        "mcp": [item("mcp", name, s.source, not s.server.disabled) for name, s in servers],
        "tools": [],  # they depend on the run, and tool policies switch them
    }
