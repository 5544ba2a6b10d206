"""Where rules, skills, workflows, agents, hooks, plugins and MCP settings are looked for.

The user's own come first and the repository's last, so that of two with one name the later wins.
"""

import functools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from clined.core.spec import RunSpec
from clined.host.paths import Paths
from clined.host.worktree import repository_root

Kind = Literal["rules", "skills", "workflows", "agents", "hooks", "plugins", "mcp"]
CODE: tuple[Kind, ...] = ("hooks", "plugins", "mcp")

_IN_REPOSITORY: dict[Kind, tuple[str, ...]] = {
    "rules": (".clinerules", ".cline/rules"),
    "skills": (".claude/skills", ".agents/skills", ".clinerules/skills", ".cline/skills"),
    "workflows": (".clinerules/workflows", ".cline/workflows"),
    "agents": (".cline/agents",),
    "hooks": (".clinerules/hooks", ".cline/hooks"),
    "plugins": (".cline/plugins",),
    "mcp": (".cline/mcp.json",),
}
_IN_HOME: dict[Kind, str] = {
    "rules": "Documents/Cline/Rules",
    "skills": ".agents/skills",
    "workflows": "Documents/Cline/Workflows",
    "agents": ".cline/agents",
    "hooks": "Documents/Cline/Hooks",
    "plugins": "Documents/Cline/Plugins",
}


class Places:
    def __init__(self, paths: Paths, spec: RunSpec, environment: Mapping[str, str]) -> None:
        self.paths, self.spec = paths, spec
        self.home = environment.get("HOME") or os.path.expanduser("~")
        self.mcp_settings = Path(
            environment.get("CLINE_MCP_SETTINGS_PATH") or paths.settings / "cline_mcp_settings.json"
        )

    @functools.cached_property
    def roots(self) -> list[str]:
        """A worktree that clined made has the user's own tree's: it lacks their untracked files."""
        workspace, checkout = self.spec.workspace, self.spec.checkout
        if checkout:
            workspace = os.path.join(checkout.origin, os.path.relpath(workspace, checkout.root))
        return roots(workspace)

    def own(self, kind: Kind) -> list[Path]:
        """The user's own places that exist."""
        return _existing(self._own(kind))

    def executed(self) -> list[Path]:
        """Where code runs with no trust asked for, whether or not any is there yet."""
        return [Path(place) for kind in CODE for place in self._own(kind)]

    def _own(self, kind: Kind) -> list[str]:
        if kind == "mcp":
            return [str(self.mcp_settings)]
        chosen = {"hooks": [self.spec.hooks_dir or ""], "plugins": self.spec.plugin_paths}
        usual = [f"{self.home}/{_IN_HOME[kind]}", f"{self.paths.home}/{kind}"]
        return [*usual, *(os.path.expanduser(place) for place in chosen.get(kind, ()) if place)]

    def of_repository(self, kind: Kind) -> list[Path]:
        found = in_repository(self.roots, kind)
        own = found and {path.resolve() for path in self.own(kind)}
        return [path for path in found if path.resolve() not in own]

    def all(self, kind: Kind) -> list[Path]:
        """Code from the repository is included unless the run goes without it. It is the caller
        who must see that it is trusted."""
        if kind in CODE and not self.spec.workspace_code:
            return self.own(kind)
        return self.own(kind) + self.of_repository(kind)


def roots(workspace: str) -> list[str]:
    """The top of the git repository that `workspace` lies in, then `workspace` if it differs."""
    folder = os.path.realpath(workspace)
    return list(dict.fromkeys([str(repository_root(folder) or folder), folder]))


def in_repository(roots: list[str], kind: Kind) -> list[Path]:
    return _existing([f"{root}/{place}" for root in roots for place in _IN_REPOSITORY[kind]])


def _existing(paths: list[str]) -> list[Path]:
    return list({os.path.realpath(p): Path(p) for p in paths if os.path.exists(p)}.values())


def names_in(folder: str | Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def named(folder: str | Path, name: str) -> list[Path]:
    """The file of that name in `folder`, in any letter case."""
    found = (Path(folder, other) for other in names_in(folder) if other.lower() == name.lower())
    return [path for path in found if path.is_file()][:1]


def files_under(folder: Path, skip: tuple[str, ...] = ()) -> Iterator[Path]:
    """Regular files at any depth, in order. Links are followed, each folder once."""
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name not in skip)
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))
