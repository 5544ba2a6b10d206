"""What large input costs the file tools and checkpoints.

These runs are local, so that a command's cost covers its agent and the programs that it starts.
"""

import json
import shutil
import subprocess
import sysconfig
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clined.host.checkpoints.states import MAX_FILE_BYTES

from .rig import Cost, Rig, Row, compared, rig

_LINE = "a line of an ordinary text file, with some words\n"


def _git(home: Rig, *arguments: object) -> None:
    settings = "user.name=Scale", "user.email=scale@example.invalid", "gc.auto=0"
    command = ["git", *(word for each in settings for word in ("-c", each)), *map(str, arguments)]
    subprocess.run(command, cwd=home.workspace, env=home.environment, check=True)


def _commit_all(home: Rig) -> None:
    _git(home, "init", "-q")
    _git(home, "add", "--all", "--force")
    _git(home, "commit", "-qm", "Begin")


def _latest(home: Rig) -> str:
    return str(json.loads(home.output("history", "--json"))[0]["sessionId"])


def _call(home: Rig, tool: str, **input: Any) -> Cost:
    script = home.script({"tools": [{"name": tool, "input": input}]}, {"text": "Done."})
    cost = home.cost("--backend", "local", "-m", script, "use the tool")
    shown = home.output("history", "show", "--json", _latest(home))
    for line in map(json.loads, shown.splitlines()):
        if (
            line.get("error")
            or line.get("say") == "notice"
            or any(sign in json.dumps(line) for sign in ('"success": false', "No matches."))
        ):
            raise SystemExit(f"{tool} did not work: {line}")
    return cost


def _changes(home: Rig, name: str) -> dict[str, Cost]:
    """Edit the marker in that file, in a repository."""
    costs = {
        "edit with a checkpoint": _call(home, "editor", path=name, old_text="MARK", new_text="X")
    }
    return costs | {command: home.cost(command, _latest(home)) for command in ("diff", "undo")}


def _on_file(options: Namespace, size: int) -> dict[str, Cost]:
    with rig(options.folder) as home:
        lines = size // len(_LINE)
        (home.workspace / "file.txt").write_text(_LINE * lines + "FIRST MARK\n")
        costs = {
            "read the start": _call(home, "read_files", files=[{"path": "file.txt"}]),
            "read the end": _call(
                home, "read_files", files=[{"path": "file.txt", "start_line": lines}]
            ),
            "search": _call(home, "search_codebase", queries=["MARK"]),
            "edit": _call(home, "editor", path="file.txt", old_text="FIRST", new_text="LAST"),
        }
        kept = min(lines, MAX_FILE_BYTES // len(_LINE) - 1)  # checkpoints leave a larger one out
        (home.workspace / "file.txt").write_text(_LINE * kept + "MARK\n")
        _commit_all(home)
        return costs | _changes(home, "file.txt")


def file(options: Namespace) -> Iterator[Row]:
    """A whole run with one tool call: on a file of 50 kB, then on a large one."""
    small, large = _on_file(options, 50_000), _on_file(options, options.megabytes * 10**6)
    for name in small:
        yield from compared(name, small[name], large[name])


def _on_repository(options: Namespace, *, large: bool) -> dict[str, Cost]:
    with rig(options.folder) as home:
        if large and options.repository:
            _git(home, "clone", "-q", options.repository.resolve(), ".")
        elif large:
            packages, compiled = (
                sysconfig.get_path("purelib"),
                shutil.ignore_patterns("*.pyc", "*.so"),
            )
            shutil.copytree(packages, home.workspace, ignore=compiled, dirs_exist_ok=True)
        Path(home.workspace, "marked.txt").write_text("MARK\n")
        _commit_all(home)
        return {
            "search, a rare word": _call(home, "search_codebase", queries=["^MARK$"]),
            "search, a common word": _call(home, "search_codebase", queries=["return|MARK"]),
        } | _changes(home, "marked.txt")


def repository(options: Namespace) -> Iterator[Row]:
    """A whole run with one tool call: in a repository of one file, then in a large one."""
    small, large = _on_repository(options, large=False), _on_repository(options, large=True)
    for name in small:
        yield from compared(name, small[name], large[name])
