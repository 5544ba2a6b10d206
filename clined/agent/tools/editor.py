"""The `editor` tool. An edit is atomic, and changes no byte outside the text that it names."""

import contextlib
import difflib
import os
import re
import stat
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Invocation, Tool
from clined.core.errors import DeniedError, ToolError
from clined.core.messages import Json, answer

MAX_FILE_BYTES = 256 << 20
_MAX_DIFF_CHARS = 20_000
_NEWLINE = re.compile(rb"\r?\n")
_BOM = b"\xef\xbb\xbf"


class Edit(Struct):
    path: str
    new_text: str
    old_text: str | None = None
    insert_line: Annotated[int, Meta(ge=1)] | None = None


def _newline_near(content: bytes, position: int) -> bytes:
    """The ending of the line at `position` or, if it has none, of the line before."""
    end = content.find(b"\n", position)
    end = content.rfind(b"\n") if end < 0 else end
    return b"\r\n" if end > 0 and content[end - 1 : end] == b"\r" else b"\n"


def _replace(content: bytes, old: bytes, new: bytes) -> tuple[int, int, bytes]:
    old_lines = _NEWLINE.split(old)
    pattern = re.compile(rb"\r?\n".join(map(re.escape, old_lines)))
    if not (match := pattern.search(content)):
        raise ToolError("old_text was not found. Read the file again and copy the text exactly.")
    if pattern.search(content, match.start() + 1 + match[0].startswith(b"\r\n")):
        raise ToolError("old_text occurs more than once. Include enough around it to be unique.")
    # A line that the edit leaves as it is keeps its own ending, even where endings are mixed.
    new_lines, had = _NEWLINE.split(new), _NEWLINE.findall(match[0])
    endings = [_newline_near(content, match.start())] * (len(new_lines) - 1)
    if len(set(had)) > 1:
        for a, b, size in difflib.SequenceMatcher(
            None, old_lines[:-1], new_lines[:-1]
        ).get_matching_blocks():
            endings[b : b + size] = had[a : a + size]
    return match.start(), match.end(), b"".join(map(bytes.__add__, new_lines, [*endings, b""]))


def _insert(content: bytes, line: int, new: bytes) -> tuple[int, int, bytes]:
    position = len(_BOM) if content.startswith(_BOM) else 0
    for passed in range(line - 1):
        if position == len(content):
            raise ToolError(
                f"The file has {passed} lines, so insert_line can be {passed + 1} at most."
            )
        position = content.find(b"\n", position) + 1 or len(content)
    newline = _newline_near(content, position)
    text = newline.join(_NEWLINE.split(new))
    if line > 1 and content[position - 1 : position] != b"\n":
        return position, position, newline + text
    return position, position, text if text.endswith(b"\n") else text + newline


def _change(content: bytes, edit: Edit) -> tuple[int, int, bytes]:
    """Which bytes go, and what takes their place."""
    new = edit.new_text.encode()
    if edit.old_text and edit.insert_line:
        raise ToolError("Give old_text or insert_line, not both.")
    if edit.old_text:
        return _replace(content, edit.old_text.encode(), new)
    if edit.insert_line:
        return _insert(content, edit.insert_line, new)
    if content:
        raise ToolError("The file exists. Give old_text to replace a part, or insert_line to add.")
    return 0, 0, new


def _diff(name: str, content: bytes, start: int, end: int, new: bytes) -> str:
    """A unified diff of the edit, made from the lines around it alone."""
    low, high = start, end
    for _ in range(4):
        low = max(content.rfind(b"\n", 0, low), 0)
        high = content.find(b"\n", high) + 1 or len(content)
    low += low > 0
    sides = (content[low:high], content[low:start] + new + content[end:high])
    before, after = (side[:_MAX_DIFF_CHARS].decode(errors="replace").splitlines() for side in sides)
    offset = content.count(b"\n", 0, low)
    lines = [
        re.sub(r"(?<=[-+])\d+", lambda n: str(int(n[0]) + offset), line)
        if line[:2] == "@@"
        else line
        for line in difflib.unified_diff(before, after, name, name, lineterm="")
    ]
    return "\n".join(lines)[:_MAX_DIFF_CHARS]


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file in one step, keeping its mode and, where allowed, its owner."""
    old = path.stat() if path.exists() else None
    if old and not os.access(path, os.W_OK):
        raise ToolError(f"{path} is read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if old:
                with contextlib.suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _edit(call: Invocation, edit: Edit) -> Json:
    path = call.context.resolve(edit.path)
    if not path.is_relative_to(os.path.realpath(call.context.spec.workspace)):
        raise DeniedError(f"{edit.path} is outside the workspace.")
    exists = path.exists()
    if exists and (not path.is_file() or path.stat().st_size > MAX_FILE_BYTES):
        raise ToolError(f"{edit.path} is not a regular file of at most {MAX_FILE_BYTES >> 20} MiB.")
    if edit.old_text and not exists:
        raise ToolError(f"{edit.path} does not exist. Leave out old_text to create it.")
    try:
        content = path.read_bytes() if exists else b""
        start, end, new = _change(content, edit)
        write_atomically(path, content[:start] + new + content[end:])
    except OSError as error:
        raise ToolError(f"{error.strerror}: {edit.path}") from None
    line = content.count(b"\n", 0, start) + 1
    done = f"Edited {edit.path} at line {line}." if exists else f"Created {edit.path}."
    return answer(edit.path, done) | {"diff": _diff(edit.path, content, start, end, new)}


EDITOR = Tool.typed(
    "editor",
    "Change a text file. With old_text: replace that text, which must occur exactly once. With "
    "insert_line: add new_text before that line. With neither: create a new file.",
    Edit,
    _edit,
)
