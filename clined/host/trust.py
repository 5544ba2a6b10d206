"""Code that comes with a repository runs only with the content that its user has trusted.

A file is trusted if its fingerprint is in the repository's record, or in the run's spec, where
`--trust` puts it. Either way an agent gains nothing by writing or changing such a file.
"""

import contextlib
import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from clined.core.errors import ConfigError, UntrustedCodeError
from clined.core.spec import RunSpec
from clined.host import code
from clined.host.editing import exclusively
from clined.host.paths import Paths
from clined.host.places import CODE, Kind, Places, files_under, in_repository, roots
from clined.host.settings import read_json, write_json

MAX_FILES = 1000
MAX_BYTES = 32 << 20
_NOT_CODE = (".log", ".jsonl", ".md")  # so that a hook may keep a log beside itself
_NAMED = 8

Fingerprints = dict[str, str]  # by path from the top of the repository


def _code_in(kind: Kind, place: Path) -> Iterator[Path]:
    """What runs, and what lies beside it for it to use."""
    if kind == "mcp":
        yield from filter(Path.is_file, [place])
    elif (code.hooks_in if kind == "hooks" else code.python_plugins)(place):
        yield from (path for path in files_under(place) if path.suffix.lower() not in _NOT_CODE)


def _fingerprints(top: str, places: Iterable[tuple[Kind, Path]]) -> Fingerprints:
    found: Fingerprints = {}
    room = MAX_BYTES
    for path in itertools.chain.from_iterable(itertools.starmap(_code_in, places)):
        import hashlib

        name = os.path.relpath(path, top)
        try:
            with path.open("rb") as file:
                content = file.read(room + 1)
        except OSError as error:
            raise ConfigError(f"cannot read {path}: {error.strerror}") from None
        if (room := room - len(content)) < 0 or len(found) == MAX_FILES:
            raise ConfigError(
                f"{top} has over {MAX_FILES} files or {MAX_BYTES >> 20} MB of hooks and plugins: "
                "move their libraries elsewhere, or pass --no-workspace-code"
            )
        shown = os.fsencode(name).decode(errors="backslashreplace")
        found[shown] = hashlib.sha256(os.fsencode(name) + b"\0" + content).hexdigest()
    return found


def fingerprints(workspace: str) -> Fingerprints:
    """Of all the code that a run in `workspace` would take from its repository."""
    folders = roots(workspace)
    return _fingerprints(
        folders[0], ((kind, place) for kind in CODE for place in in_repository(folders, kind))
    )


def untrusted(places: Places, kinds: Iterable[Kind] = CODE) -> Fingerprints:
    """The files that are not trusted as they are at this moment."""
    if not places.spec.workspace_code:
        return {}
    top = places.roots[0]
    found = _fingerprints(
        top, ((kind, place) for kind in kinds for place in places.of_repository(kind))
    )
    trusted = found and {*recorded(places.paths, top).values(), *places.spec.trusted_code}
    return {name: value for name, value in found.items() if value not in trusted}


def require(places: Places, kinds: Iterable[Kind] = CODE) -> None:
    if names := list(untrusted(places, kinds)):
        more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
        raise UntrustedCodeError(
            f"{places.roots[0]} has code that is new or changed, and not trusted: "
            f"{', '.join(names[:_NAMED])}{more}. Read it and run `clined trust` there, "
            "or pass --trust or --no-workspace-code"
        )


def admit(paths: Paths, spec: RunSpec) -> None:
    """Refuse a prompt early, so that its sender hears why. The spoke checks again as it loads."""
    require(Places(paths, spec, {}))


def recorded(paths: Paths, top: str) -> Fingerprints:
    return read_json(_record(paths, top), Fingerprints)


def grant(paths: Paths, top: str, files: Fingerprints) -> None:
    with exclusively(record := _record(paths, top)):
        write_json(record, recorded(paths, top) | files)


def revoke(paths: Paths, top: str) -> None:
    _record(paths, top).unlink(missing_ok=True)


def _record(paths: Paths, top: str) -> Path:
    import hashlib

    main = _main_worktree(Path(top).resolve())
    return paths.settings / "trust" / f"{hashlib.sha256(bytes(main)).hexdigest()[:32]}.json"


def _main_worktree(top: Path) -> Path:
    """A repository's worktrees share its record. The repository must name the worktree too, or
    any folder could claim to be one."""
    with contextlib.suppress(OSError, ValueError):
        if (top / ".git").is_file():
            entry = (top / (top / ".git").read_text().removeprefix("gitdir:").strip()).resolve()
            named = (entry / (entry / "gitdir").read_text().strip()).resolve()
            if named == top / ".git" and entry.parts[-3:-1] == (".git", "worktrees"):
                return entry.parents[2]
    return top
