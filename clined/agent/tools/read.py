"""The `read_files` tool. Its memory is bounded whatever the size of a file, or of a line."""

import itertools
from collections.abc import Iterator
from typing import Annotated, TextIO

from msgspec import Meta, Struct

from clined.agent.extension import Context, Invocation, Outcome, Tool
from clined.agent.tools.answers import answer_each
from clined.core.errors import ToolError

MAX_LINES = 2000
MAX_LINE_CHARS = 2000
MAX_CHARS = 48_000

LineNumber = Annotated[int, Meta(ge=1)]


class FileRange(Struct):
    path: str
    start_line: LineNumber | None = None
    end_line: LineNumber | None = None


class ReadFiles(Struct):
    files: Annotated[list[FileRange], Meta(min_length=1, max_length=50)]


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARS + 1):
        if line[-1] == "\n" or len(line) <= MAX_LINE_CHARS:
            yield line.rstrip("\r\n")
        else:
            while (rest := file.readline(1 << 16)) and rest[-1] != "\n":
                pass
            yield f"{line[:-1]} [line cut]"


def _read(context: Context, wanted: FileRange) -> str:
    path = context.resolve(wanted.path)
    if path.exists() and not path.is_file():
        raise ToolError(f"{wanted.path} is not a regular file.")
    first = wanted.start_line or 1
    if wanted.end_line and wanted.end_line < first:
        raise ToolError("end_line is before start_line.")
    shown: list[str] = []
    size = 0
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for number, line in enumerate(
            itertools.islice(_lines(file), first - 1, wanted.end_line), first
        ):
            if "\0" in line:
                raise ToolError(f"{wanted.path} is a binary file of {path.stat().st_size:,} bytes.")
            size += len(line)
            if size > MAX_CHARS or len(shown) == MAX_LINES:
                shown.append(f"[The file goes on. Read more with start_line={number}.]")
                break
            shown.append(f"{number} | {line}")
    return "\n".join(shown) or (
        "(empty file)" if first == 1 else f"(the file ends before line {first})"
    )


def _read_files(call: Invocation, request: ReadFiles) -> Outcome:
    return answer_each(
        request.files, lambda file: file.path, lambda file: _read(call.context, file)
    )


READ_FILES = Tool.typed(
    "read_files",
    f"Read text files, up to {MAX_LINES} lines of each. Lines come as `NUMBER | text`; the number "
    "and the bar are not part of the file. Line numbers start at 1, and end_line is included.",
    ReadFiles,
    _read_files,
    read_only=True,
)
