"""The `search_codebase` tool, on ripgrep or, without it, `git grep`."""

import shutil
import subprocess
import tempfile
import threading
from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Context, Invocation, Outcome, Tool
from clined.agent.tools.answers import answer_each
from clined.core.errors import ToolError

MAX_HITS = 100
MAX_CHARS = 24_000
_MAX_LINE_CHARS = 400
_TIMEOUT_SECONDS = 60

_SHARED = ("--line-number", "--context=2", "--color=never")
_RIPGREP = ("--no-config", "--no-heading", "--hidden", "--glob=!.git", "--no-messages", *_SHARED)
_GIT_GREP = ("-c", "core.fsmonitor=", "grep", "--no-index", "--exclude-standard", "-IP", *_SHARED)


class Search(Struct):
    queries: Annotated[list[str], Meta(min_length=1, max_length=20)]


def _command(context: Context, query: str) -> list[str]:
    path = context.environment.get("PATH")
    if ripgrep := shutil.which("rg", path=path):
        return [ripgrep, *_RIPGREP, "-e", query]
    if git := shutil.which("git", path=path):
        return [git, *_GIT_GREP, "-e", query]
    raise ToolError("Searching needs ripgrep or git, and neither is on the PATH.")


def _search(context: Context, query: str) -> str:
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            _command(context, query),
            cwd=context.spec.cwd,
            env=context.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as process,
    ):
        assert process.stdout
        timer = threading.Timer(_TIMEOUT_SECONDS, process.kill)
        timer.start()
        lines: list[str] = []
        size = groups = 0
        try:
            for raw in process.stdout:
                lines.append(
                    context.masker.mask(raw.decode(errors="replace")).rstrip()[:_MAX_LINE_CHARS]
                )
                size, groups = size + len(lines[-1]), groups + (lines[-1] == "--")
                if size > MAX_CHARS or groups == MAX_HITS:
                    process.kill()
                    return "\n".join([*lines, "[There are more matches. Narrow the query.]"])
        finally:
            timer.cancel()
        if process.wait() < 0:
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
