"""The `apply_patch` tool. A patch that does not fit in full changes no file."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from clined.agent.extension import Invocation, Tool
from clined.agent.guards.access import Access
from clined.agent.tools.editor import BOM, newline_near
from clined.agent.tools.files import TextFile, check_not_read_only
from clined.core.errors import ToolError
from clined.core.messages import Json, answer
from clined.host.workfiles import write_atomically

_HEADER = re.compile(rb"\*\*\* (Add|Update|Delete) File: (.+)")


class Patch(Struct):
    input: str


@dataclass
class Hunk:
    anchors: list[bytes] = field(default_factory=list)  # lines that come before it, in order
    lines: list[bytes] = field(default_factory=list)  # each behind a space, `-` or `+`
    at_end: bool = False


@dataclass
class Section:
    action: str
    name: str
    new_name: str | None = None
    hunks: list[Hunk] = field(default_factory=lambda: [Hunk()])


def parse(text: str) -> list[Section]:
    found = re.search(rb"(?ms)^\s*\*\*\* Begin Patch\s*\n(.*)^\*\*\* End Patch", text.encode())
    if not found:
        raise ToolError("A patch begins with `*** Begin Patch` and ends with `*** End Patch`.")
    sections: list[Section] = []
    body = re.sub(rb"(\r?\n)+(?=\*\*\* )", b"\n", found[1]).rstrip(b"\r\n")
    for line in re.split(rb"\r?\n", body):
        if header := _HEADER.fullmatch(line):
            sections.append(Section(header[1].decode(), header[2].decode().strip()))
            continue
        action, hunks = (sections[-1].action, sections[-1].hunks) if sections else ("", [])
        if action == "Update" and line.startswith(b"*** Move to: "):
            sections[-1].new_name = line.partition(b":")[2].decode().strip()
        elif action == "Update" and line.startswith(b"@@"):
            hunks += [Hunk()] if hunks[-1].lines else []
            anchor = re.sub(rb"^@@( -[\d,]+ \+[\d,]+ @@.*)?", b"", line).strip()
            hunks[-1].anchors += [anchor] if anchor else []
        elif action == "Update" and line.rstrip() == b"*** End of File":
            hunks[-1].at_end = True
        elif (action == "Update" and line[:1] in b" -+") or (action == "Add" and line[:1] in b"+"):
            hunks[-1].lines.append(line or b" ")
        else:
            raise ToolError(f"This line of the patch is out of place: {line.decode()[:200]!r}")
    return sections


def _locate(lines: list[bytes], hunk: Hunk, start: int) -> int:
    """The first place from `start` where the hunk fits: exactly, or else but for white space."""
    for anchor in hunk.anchors:
        places = (n for n in range(max(start - 1, 0), len(lines)) if lines[n].strip() == anchor)
        if (found := next(places, None)) is None:
            raise ToolError(f"The line `{anchor.decode()}` after @@ was not found.")
        start = max(start, found)
    old = [line[1:] for line in hunk.lines if line[:1] != b"+"]
    if not old:
        return start + 1 if hunk.anchors and not hunk.at_end else len(lines)
    first = max(start, len(lines) - len(old)) if hunk.at_end else start
    for spare in (b"\r\n", b"\r\n \t"):
        text, wanted = (
            b"\n".join([b"", *(line.rstrip(spare) for line in side), b""])
            for side in (lines[first:], old)
        )
        if (offset := text.find(wanted)) >= 0:
            return first + text.count(b"\n", 0, offset)
    missing = b"\n".join(old).decode()[:500]
    raise ToolError(f"These lines were not found. Read the file again.\n{missing}")


def updated(content: bytes, hunks: list[Hunk]) -> bytes:
    """Lines that stay keep their bytes; a new one ends as its neighbours do."""
    mark = BOM if content.startswith(BOM) else b""
    content = content.removeprefix(mark)
    # A last line with no ending borrows one, so that lines can follow it.
    open_ended = content[-1:] not in b"\n"
    content += newline_near(content, len(content)) if open_ended else b""
    lines = re.findall(rb"[^\n]*\n", content)
    result: list[bytes] = []
    position = 0
    for hunk in hunks:
        start = _locate(lines, hunk, position)
        result += lines[position:start]
        position = start
        for line in hunk.lines:
            if line[:1] == b"+":
                neighbour = lines[max(position - 1, 0)] if lines else b""
                result.append(line[1:] + newline_near(neighbour, 0))
            else:
                result += [lines[position]] if line[:1] == b" " else []
                position += 1
    content = b"".join([mark, *result, *lines[position:]])
    return content.removesuffix(b"\n").removesuffix(b"\r") if open_ended else content


class _Plan:
    """The files as the patch leaves them. None stands for one that is deleted."""

    def __init__(self, call: Invocation) -> None:
        self._access = Access(call.context)
        self._cwd = call.context.spec.cwd
        self._files: dict[Path, TextFile | None] = {}
        self._modes: dict[Path, int] = {}

    def add(self, section: Section) -> str:
        path = self._access.writable(section.name)
        check_not_read_only(path)
        if section.action == "Add":
            content = b"".join(line[1:] + b"\n" for line in section.hunks[0].lines)
            self._create(path, TextFile(content))
            return f"Created {section.name}."
        if not self._exists(path):
            raise ToolError("There is no such file.")
        leaves = section.action == "Delete" or section.new_name
        if leaves and Path(self._cwd, section.name).is_symlink():
            raise ToolError("It is a symbolic link. Move or remove it with a command.")
        old = self._files.get(path) or TextFile.read(path)
        self._files[path] = None
        if section.action == "Delete":
            return f"Deleted {section.name}."
        new = TextFile(updated(old.content, section.hunks), old.encoding)
        target = self._access.writable(section.new_name or section.name)
        self._create(target, new)
        if path.exists():
            self._modes[target] = path.stat().st_mode
        return f"Edited {section.name}" + (f", now {section.new_name}." if target != path else ".")

    def carry_out(self) -> None:
        written = {p: file.encoded(file.content) for p, file in self._files.items() if file}
        for path, content in written.items():
            write_atomically(path, content, self._modes.get(path))
        for path in self._files.keys() - written.keys():
            path.unlink(missing_ok=True)

    def _exists(self, path: Path) -> bool:
        return self._files[path] is not None if path in self._files else path.exists()

    def _create(self, path: Path, file: TextFile) -> None:
        if self._exists(path) or any(p.is_file() or self._files.get(p) for p in path.parents):
            raise ToolError(f"{path} exists, or lies under a file.")
        self._files[path] = file


def _apply_patch(call: Invocation, patch: Patch) -> Json:
    plan, done = _Plan(call), []
    for section in (sections := parse(patch.input)):
        try:
            done.append(plan.add(section))
        except (ToolError, OSError) as error:
            kind = type(error) if isinstance(error, ToolError) else ToolError
            raise kind(f"No file was changed. {section.name}: {error}") from None
    try:
        plan.carry_out()
    except OSError as error:
        raise ToolError(f"Writing failed, perhaps after some files: {error.strerror}") from None
    return answer(", ".join(section.name for section in sections), "\n".join(done))


APPLY_PATCH = Tool.typed(
    "apply_patch",
    "Change several files at once. Between the lines `*** Begin Patch` and `*** End Patch`, put "
    "sections: `*** Add File: PATH` with each line behind a `+`; `*** Delete File: PATH`; or "
    "`*** Update File: PATH`, optionally `*** Move to: PATH`, then hunks in file order. A hunk "
    "starts with `@@`, optionally followed by a line that comes before it, and has lines behind a "
    "space (context), `-` or `+`.",
    Patch,
    _apply_patch,
)
