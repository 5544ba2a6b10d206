"""Agent definitions: front matter, then a prompt. A file that cannot be used spoils no other."""

import re
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from clined.core.errors import ConfigError
from clined.host import frontmatter
from clined.host.places import Places, names_in

MAX_BYTES = 50_000
MAX_FILES = 50  # in one folder: each is a tool in every request
_SUFFIXES = (".md", ".yml", ".yaml")


class _Head(Struct):
    name: str | int = ""
    description: str = ""
    tools: str | list[str] | None = None
    disabled: bool = False


class Definition(Struct, frozen=True):
    description: str
    prompt: str
    tools: list[str] | None  # None for all that its parent has
    path: Path


def definitions(places: Places, report: Callable[[str], None]) -> dict[str, Definition]:
    """By a name that fits in a tool's. The repository's replace the user's."""
    found: dict[str, Definition] = {}
    own = places.own("agents")
    for folder in places.all("agents"):
        files = [folder / name for name in names_in(folder) if _is_definition(folder / name)]
        if len(files) > MAX_FILES:
            report(f"{folder} has over {MAX_FILES} agents: the rest are left out")
        for path in files[:MAX_FILES]:
            try:
                if folder not in own:
                    _check_inside(path, places.roots[0])
                found |= _read(path)
            except ConfigError as error:
                report(f"{error}. The agent is left out.")
    return found


def _is_definition(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()


def _check_inside(path: Path, top: str) -> None:
    """A repository could otherwise have any file of the user's sent to the model."""
    if not path.resolve().is_relative_to(Path(top).resolve()):
        raise ConfigError(f"{path} is a link out of the repository: put it in ~/.cline/agents")


def _read(path: Path) -> dict[str, Definition]:
    if path.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes")
    head, prompt = frontmatter.read(path, _Head)
    if head == _Head() or not prompt:
        raise ConfigError(f"{path} needs front matter between `---` lines, and then a prompt")
    name = re.sub(r"[^a-z0-9]+", "_", str(head.name or path.stem).lower()).strip("_")[:50]
    if not name:
        raise ConfigError(f"{path}: the name needs a digit, or a letter from a to z")
    tools = head.tools.replace(",", " ").split() if isinstance(head.tools, str) else head.tools
    return (
        {} if head.disabled else {name: Definition(head.description.strip(), prompt, tools, path)}
    )
