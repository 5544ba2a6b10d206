"""The `editor` tool. An edit is atomic, and changes no byte outside the text that it names."""

import difflib
import re
from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Invocation, Tool
from clined.agent.guards.access import Access
from clined.agent.tools.files import TextFile, check_not_read_only
from clined.core.errors import ToolError
from clined.core.messages import Json, answer
from clined.host.workfiles import write_atomically

_MAX_DIFF_CHARS = 20_000
_NEWLINE = re.compile(rb"\r?\n")
BOM = b"\xef\xbb\xbf"


class Edit(Struct):
    path: str
    new_text: str
    old_text: str | None = None
    insert_line: Annotated[int, Meta(ge=1)] | None = None


def newline_near(content: bytes, position: int) -> bytes:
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
    endings = [newline_near(content, match.start())] * (len(new_lines) - 1)
    if len(set(had)) > 1:
        matcher = difflib.SequenceMatcher(None, old_lines[:-1], new_lines[:-1])
        for a, b, size in matcher.get_matching_blocks():
            endings[b : b + size] = had[a : a + size]
    return match.start(), match.end(), b"".join(map(bytes.__add__, new_lines, [*endings, b""]))


def _insert(content: bytes, line: int, new: bytes) -> tuple[int, int, bytes]:
    position = len(BOM) if content.startswith(BOM) else 0
    for passed in range(line - 1):
        if position == len(content):
            raise ToolError(
                f"The file has {passed} lines, so insert_line can be {passed + 1} at most."
            )
        position = content.find(b"\n", position) + 1 or len(content)
    newline = newline_near(content, position)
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


def _edit(call: Invocation, edit: Edit) -> Json:
    path = Access(call.context).writable(edit.path)
    try:
        if not (exists := path.exists()) and edit.old_text:
            raise ToolError(f"{edit.path} does not exist. Leave out old_text to create it.")
        check_not_read_only(path)
        file = TextFile.read(path) if exists else TextFile()
        start, end, new = _change(content := file.content, edit)
        write_atomically(path, file.encoded(content[:start] + new + content[end:]))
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
