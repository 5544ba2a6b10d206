"""Which files the file tools may read and write. Every path is judged with its links resolved."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

from clined.agent.extension import Context
from clined.core.errors import DeniedError, ToolError
from clined.host import settings
from clined.host.paths import Paths

IGNORE_FILE = ".clineignore"
_PRIVATE = (
    "settings",
    "locks",
    "events",
    "sessions",
    "teams",
    "db",
    "output",
    "connectors",
    "secrets.json",
)
_EXECUTED = ("cron", "hooks", "plugins")


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def homes(context: Context) -> list[Paths]:
    """This run's own folders and, where they were moved, the user's usual ones too."""
    usual = Paths(Path(context.environment.get("HOME", "~"), ".cline"), environment={})
    return [context.paths] if usual.data == context.paths.data else [context.paths, usual]


def private_places(context: Context) -> set[Path]:
    """Where clined keeps keys, tokens, sockets and other sessions."""
    places = {context.places.mcp_settings}
    for paths in homes(context):
        places |= {paths.runtime, paths.home / "locks", *(paths.data / n for n in _PRIVATE)}
        places |= set(paths.settings.glob("*"))  # any of them may be a link to elsewhere
    return set(map(real, places))


def executed_places(context: Context) -> set[Path]:
    """Where a file that is written gets run, with no trust asked for."""
    own = (paths.home / name for paths in homes(context) for name in _EXECUTED)
    return set(map(real, (*context.places.executed(), context.paths.data / "cron", *own)))


def writable_roots(context: Context) -> list[Path]:
    return [real(folder) for folder in (context.spec.workspace, *context.spec.add_dirs)]


def scratch(context: Context) -> Path:
    """The temporary folder of a session's confined commands."""
    return context.paths.output(context.session_id) / "tmp"


class Access:
    """Made for one call, so that it sees the rules as they are now."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._roots = writable_roots(context)
        self._private = private_places(context)

    def readable(self, name: str) -> Path:
        path = self._context.resolve(name)
        output = self._context.paths.output(self._context.session_id)
        if path.parent == output or path.is_relative_to(scratch(self._context)):
            return path
        process = path.parts[1:2] == ("proc",) and "".join(path.parts[2:3]).isdigit()
        if process or not self._private.isdisjoint((path, *path.parents)):
            raise DeniedError(f"{name} may hold clined's keys or records, and is closed to tools.")
        spelled = Path(os.path.abspath(Path(self._context.spec.cwd, name)))
        for folder, ignores in self._rules:
            for each in {path, spelled}:
                if each.is_relative_to(folder) and ignores(each.relative_to(folder)):
                    raise DeniedError(f"{name} is closed to tools by {IGNORE_FILE}.")
        return path

    def writable(self, name: str) -> Path:
        context, path = self._context, self.readable(name)
        lineage = {path, *path.parents}
        if not (roots := lineage.intersection(self._roots)):
            raise DeniedError(f"{name} is outside the workspace and the --add-dir folders.")
        root = max(roots, key=lambda folder: len(folder.parts))
        own = {folder for paths in homes(context) for folder in (paths.home, paths.data)}
        if lineage & (executed_places(context) | own - {root, *root.parents}):
            raise DeniedError(f"{name} is part of clined's own settings.")
        rules = {real(folder / IGNORE_FILE) for folder in self._ruled}
        if ".git" in (part.lower() for part in path.parts) or path in rules:
            raise DeniedError(f"{name} is not for tools to edit: only the user may.")
        return path

    @functools.cached_property
    def _ruled(self) -> set[Path]:
        """The folders whose ignore files count: a rule above the workspace holds within it."""
        starts = (real(self._context.spec.cwd), *self._roots)
        return {folder for start in starts for folder in (start, *start.parents)}

    @functools.cached_property
    def _rules(self) -> list[tuple[Path, Callable[[Path], bool]]]:
        files = [(folder, folder / IGNORE_FILE) for folder in self._ruled]
        if checkout := self._context.spec.checkout:  # the user's may not be committed
            files.append((real(checkout.root), Path(checkout.origin, IGNORE_FILE)))
        return [(folder, _ignoring(text)) for folder, f in files if (text := settings.read_text(f))]


@functools.lru_cache(maxsize=8)
def _ignoring(text: str) -> Callable[[Path], bool]:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines(text.splitlines()).match_file
    except ValueError as error:
        raise ToolError(f"{IGNORE_FILE} is not valid, so no file is opened: {error}") from None
