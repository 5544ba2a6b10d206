"""The `read_files` tool. Its memory is bounded whatever the size of a file, or of a line."""

import dataclasses
import io
import itertools
import os
from collections.abc import Iterator
from typing import Annotated, BinaryIO, TextIO

from msgspec import Meta, Struct

from clined.agent.extension import Invocation, Outcome, Tool
from clined.agent.guards.access import Access
from clined.agent.tools.answers import answer_each
from clined.agent.tools.files import SAMPLE_BYTES, encoding_of, open_regular
from clined.core.errors import ToolError
from clined.core.masking import Masker
from clined.core.messages import Image

MAX_LINES = 2000
MAX_LINE_CHARS = 2000
MAX_CHARS = 48_000
MAX_IMAGES = 4
_PICTURES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff")

LineNumber = Annotated[int, Meta(ge=1)]


class FileRange(Struct):
    path: str
    start_line: LineNumber | None = None
    end_line: LineNumber | None = None


class ReadFiles(Struct):
    files: Annotated[list[FileRange], Meta(min_length=1, max_length=50)]


def _lines(file: TextIO, masker: Masker) -> Iterator[str]:
    while line := file.readline(MAX_LINE_CHARS + 1):
        if line[-1] == "\n" or len(line) <= MAX_LINE_CHARS:
            yield line.rstrip("\r\n")
        else:
            while (rest := file.readline(1 << 16)) and rest[-1] != "\n":
                pass
            yield f"{masker.split(line[:-1])[0]} [line cut]"  # the cut may fall inside a secret


def _text(file: BinaryIO, wanted: FileRange, masker: Masker) -> str:
    first = wanted.start_line or 1
    if wanted.end_line and wanted.end_line < first:
        raise ToolError("end_line is before start_line.")
    if not (encoding := encoding_of(file.read(SAMPLE_BYTES))):
        size = os.fstat(file.fileno()).st_size
        raise ToolError(f"{wanted.path} is a binary file of {size:,} bytes.")
    file.seek(0)
    shown: list[str] = []
    size = 0
    with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
        lines = itertools.islice(_lines(text, masker), first - 1, wanted.end_line)
        for number, line in enumerate(lines, first):
            size += len(line)
            if size > MAX_CHARS or len(shown) == MAX_LINES:
                shown.append(f"[The file goes on. Read more with start_line={number}.]")
                break
            shown.append(f"{number} | {line}")
    return "\n".join(shown) or (
        "(empty file)" if first == 1 else f"(the file ends before line {first})"
    )


def _read_files(call: Invocation, request: ReadFiles) -> Outcome:
    access, images = Access(call.context), list[Image]()

    def read(wanted: FileRange) -> str:
        with open_regular(path := access.readable(wanted.path)) as file:
            if path.suffix.lower() not in _PICTURES:
                return _text(file, wanted, call.context.masker)
            from clined.agent.tools.images import read_image

            if len(images) == MAX_IMAGES:
                raise ToolError(f"A call can show {MAX_IMAGES} images. Read this one in another.")
            image, about = read_image(file)
            images.append(image)
            return about

    outcome = answer_each(request.files, lambda file: file.path, read)
    return dataclasses.replace(outcome, images=tuple(images))


READ_FILES = Tool.typed(
    "read_files",
    f"Read images, and up to {MAX_LINES} lines of each text file. Lines come as `NUMBER | text`; "
    "the number and the bar are not part of the file. Lines count from 1; end_line is included.",
    ReadFiles,
    _read_files,
    read_only=True,
)
