"""Rules, skills and workflows: the Markdown that users write for agents.

A file that cannot be used is reported, with its line and cause, and spoils no other.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct, structs

from clined.core.errors import ConfigError
from clined.host import frontmatter
from clined.host.editing import exclusively
from clined.host.environment import as_text
from clined.host.places import Places, files_under, named, names_in
from clined.host.settings import read_text
from clined.host.workfiles import write_atomically

MAX_BYTES = 256_000
MAX_FILES = 500  # in one folder
_TEXT = (".md", ".markdown", ".mdc", ".txt")
_NOT_RULES = ("hooks", "skills", "workflows", ".git")  # these share .clinerules with the rules

Report = Callable[[str], None]


class _Head(Struct):
    name: str | int = ""
    description: str = ""
    disabled: bool = False
    paths: list[str] | str = ""


class Document(Struct, frozen=True):
    name: str
    path: Path
    body: str
    description: str = ""
    applies_to: str = ""
    disabled: bool = False


def rules(places: Places, report: Report) -> list[Document]:
    files = named(f"{places.home}/.agents", "AGENTS.md")
    files += _markdown(places.own("rules"), report)
    files += (path for root in places.roots for path in named(root, "AGENTS.md"))
    files += _markdown(places.of_repository("rules"), report)
    distinct = {path.resolve(): (path.stem, path) for path in files}
    return list(_read_all(distinct.values(), report, keep_broken=True))


def workflows(places: Places, report: Report) -> dict[str, Document]:
    """By name in lower case. A workflow is called by its file's name."""
    files = _markdown(places.all("workflows"), report)
    found = _read_all(((path.stem, path) for path in files), report)
    return {d.path.stem.lower(): structs.replace(d, name=as_text(d.path.stem)) for d in found}


def skills(places: Places, report: Report, *, disabled_too: bool = False) -> dict[str, Document]:
    """By name in lower case."""
    files = (
        (name, path)
        for folder in places.all("skills")
        for name in names_in(folder)[:MAX_FILES]
        for path in named(folder / name, "SKILL.md")
    )
    found = _read_all(files, report, disabled_too=disabled_too)
    return {skill.name.lower(): skill for skill in found}


def switch(path: Path, enabled: bool) -> None:
    path = path.resolve()
    with exclusively(path):
        text = frontmatter.with_flag(_text(path), "disabled", not enabled)
        write_atomically(path, text.encode())


def _markdown(places: Iterable[Path], report: Report) -> Iterator[Path]:
    for place in places:
        texts = (path for path in files_under(place, _NOT_RULES) if path.suffix.lower() in _TEXT)
        yield from [place] if place.is_file() else itertools.islice(texts, MAX_FILES)
        if next(texts, None):
            report(f"{place} has over {MAX_FILES} files: the rest are left out")


def _read_all(
    files: Iterable[tuple[str, Path]],
    report: Report,
    *,
    keep_broken: bool = False,
    disabled_too: bool = False,
) -> Iterator[Document]:
    for name, path in files:
        text = ""
        try:
            head, body = frontmatter.parse(text := _text(path), _Head, path)
        except ConfigError as error:
            head, body = _Head(), text.strip() if keep_broken else ""
            report(as_text(f"{error}. The file is {'used as plain text' if body else 'left out'}."))
        if body and (disabled_too or not head.disabled):
            paths = head.paths if isinstance(head.paths, str) else ", ".join(head.paths)
            yield Document(
                str(head.name or as_text(name)),
                path,
                body,
                head.description.strip(),
                paths,
                head.disabled,
            )


def _text(path: Path) -> str:
    target = path.resolve()
    # A repository could otherwise have any file of the user's sent to the model.
    if target.suffix.lower() not in _TEXT and not target.name.endswith("rules"):
        raise ConfigError(f"{path} is a link to {target}, which is not Markdown")
    if target.stat().st_size > MAX_BYTES:
        raise ConfigError(f"{path} is over {MAX_BYTES:,} bytes")
    return read_text(path)
