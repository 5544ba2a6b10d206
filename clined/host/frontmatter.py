"""Markdown that may open with YAML front matter. An error names the file, line and cause."""

import re
from pathlib import Path
from typing import TypeVar

import msgspec

from clined.core.errors import ConfigError
from clined.core.messages import Json
from clined.host import spelling
from clined.host.settings import read_text

T = TypeVar("T")

_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^---[ \t]*$", re.M)


def read(path: Path, shape: type[T]) -> tuple[T, str]:
    """A file's front matter as a `shape`, and the text after it."""
    return parse(read_text(path), shape, path)


def parse(text: str, shape: type[T], source: object) -> tuple[T, str]:
    """Names and fixed choices match in any letter case. Dates stay the text they were written
    as, and a key without a value counts as left out."""
    fields: Json = {}
    head, first_line = "", 1
    if opening := _OPENING.match(text):
        first_line += opening[0].count("\n")
        if not (closing := _CLOSING.search(text, opening.end())):
            raise ConfigError(
                f"{source}, line {first_line - 1}: the front matter has no closing `---` line"
            )
        head, text = text[opening.end() : closing.start()], text[closing.end() :]
        fields = load(head, source, first_line)
    fields = spelling.respelled({k: v for k, v in fields.items() if v is not None}, shape)
    try:
        return msgspec.convert(fields, shape, strict=False), text.strip()
    except msgspec.ValidationError as error:
        line = spelling.line_of(error, fields, shape, "\n" * (first_line - 1) + head) or 1
        raise ConfigError(f"{source}, line {line}: {error}") from None


def with_flag(text: str, key: str, value: bool) -> str:
    """`text` with `key` set in its front matter, and every other line as it was."""
    line = f"{key}: {str(value).lower()}\n"
    opening = _OPENING.match(text)
    if not (opening and (closing := _CLOSING.search(text, opening.end()))):
        return f"---\n{line}---\n{text}"
    head = text[opening.end() : closing.start()]
    head = re.sub(rf"^{re.escape(key)}[ \t]*:.*\n", "", head, flags=re.M | re.I)
    return text[: opening.end()] + head + line + text[closing.start() :]


def load(head: str, source: object, first_line: int = 1) -> Json:
    import yaml

    class Loader(yaml.SafeLoader):
        pass

    Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    try:
        fields = yaml.load(head, Loader) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        line = first_line + (mark.line if mark else 0)
        raise ConfigError(f"{source}, line {line}: not valid YAML ({cause})") from None
    if not isinstance(fields, dict):
        raise ConfigError(f"{source}, line {first_line}: front matter must be `key: value` lines")
    return {str(key): value for key, value in fields.items()}
