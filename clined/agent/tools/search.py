"""The `search_codebase` tool, on ripgrep or, without it, `git grep`."""

import functools
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from typing import IO, Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Context, Invocation, Outcome, Tool
from clined.agent.guards.access import Access
from clined.agent.guards.sandbox import program
from clined.agent.tools.answers import answer_each
from clined.core.errors import DeniedError, ToolError
from clined.host.confinement import Confinement
from clined.host.git import INERT

MAX_HITS = 100
MAX_CHARS = 24_000
_MAX_LINE_CHARS = 400
_MAX_READ = 1 << 16
_TIMEOUT_SECONDS = 60

_SHARED = ("--line-number", "--column", "--null", "--context=2", "--color=never")
_RIPGREP = (
    *("--no-config", "--no-heading", "--hidden", "--glob=!.git", "--no-messages", "--crlf"),
    *("--no-require-git", *_SHARED),
)
_GIT_GREP = (*INERT, "grep", "--no-index", "--exclude-standard", "-IP", *_SHARED)
# A path, a line's number, a column if the line is a match, and its text.
_LINE = re.compile(rb"([^\0]+)\0(\d+)(?:([:\0])\d+\3|[-\0])(.*)", re.S)


class Search(Struct):
    queries: Annotated[list[str], Meta(min_length=1, max_length=20)]


def _command(context: Context, query: str) -> list[str]:
    if ripgrep := program(context, "rg"):
        return [ripgrep, *_RIPGREP, "-e", query]
    if git := program(context, "git"):
        return [git, *_GIT_GREP, "-e", query]
    raise ToolError("Searching needs ripgrep or git, and neither is on the PATH.")


def _records(stream: IO[bytes]) -> Iterator[bytes]:
    while start := stream.readline(_MAX_READ):
        rest = start
        while rest[-1:] not in b"\n":
            rest = stream.readline(_MAX_READ)
        yield start


def _report(context: Context, records: Iterable[bytes]) -> list[str]:
    """The lines to show: those of files that `read_files` would open, up to the limits."""
    access = Access(context)

    @functools.lru_cache(maxsize=1)
    def is_open(name: bytes) -> bool:
        try:
            access.readable(os.fsdecode(name))
        except DeniedError:
            return False
        return True

    lines: list[str] = []
    size = hits = 0
    for record in records:
        if not (found := _LINE.fullmatch(record)) or not is_open(found[1]):
            lines += ["--"] if lines[-1:] not in ([], ["--"]) else []
            continue
        hits += bool(found[3])
        if size > MAX_CHARS or hits > MAX_HITS:
            return [*lines, "[There are more matches. Narrow the query.]"]
        line = (b":" if found[3] else b"-").join(found.group(1, 2, 4)).decode(errors="replace")
        lines.append(context.masker.mask(line).rstrip()[:_MAX_LINE_CHARS])
        size += len(lines[-1])
    return lines[:-1] if lines[-1:] == ["--"] else lines


def _search(context: Context, query: str) -> str:
    with (
        Confinement() as confinement,
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            confinement.wrap(_command(context, query)),
            cwd=context.spec.cwd,
            env=context.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process,
    ):
        assert process.stdout
        began, timer = time.monotonic(), threading.Timer(_TIMEOUT_SECONDS, process.kill)
        timer.start()
        try:
            lines = _report(context, _records(process.stdout))
            late = time.monotonic() - began >= _TIMEOUT_SECONDS
        finally:
            timer.cancel()
            process.kill()
        if cause := confinement.explain(process.wait()):
            lines.append(f"[{cause}]")
        elif late:
            lines.append(f"[The search was stopped after {_TIMEOUT_SECONDS} s.]")
        errors.seek(0)
        if not lines and (complaint := errors.read(2000).decode(errors="replace").strip()):
            raise ToolError(complaint)
    return "\n".join(lines) or "No matches."


def _search_codebase(call: Invocation, request: Search) -> Outcome:
    return answer_each(request.queries, str, lambda query: _search(call.context, query))


SEARCH_CODEBASE = Tool.typed(
    "search_codebase",
    "Search the working directory with regular expressions, skipping ignored and binary files. "
    "Matches come as `path:line:text`, with two lines around each. Start with (?i) to ignore case.",
    Search,
    _search_codebase,
    read_only=True,
    overlaps=True,
)
