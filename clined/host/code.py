"""Which files in a hooks or plugins folder are code."""

from pathlib import Path
from typing import NamedTuple

from clined.core.spec import RunSpec
from clined.host.paths import Paths
from clined.host.places import Places, names_in

# A hook's file name, and the `hookName` that it is given.
HOOK_EVENTS = {
    "TaskStart": "agent_start",
    "TaskResume": "agent_resume",
    "UserPromptSubmit": "prompt_submit",
    "PreToolUse": "tool_call",
    "PostToolUse": "tool_result",
    "TaskComplete": "agent_end",
    "TaskCancel": "agent_abort",
    "TaskError": "agent_error",
    "SessionShutdown": "session_shutdown",
}
PARTING_EVENTS = ("TaskCancel", "TaskError", "SessionShutdown")
PARTING_SECONDS = 1.0
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts")
INTERPRETERS = {
    **dict.fromkeys(("", ".sh", ".bash"), "bash"),
    **dict.fromkeys(_JAVASCRIPT, "node"),
    ".zsh": "zsh",
    ".py": "python3",
    ".ps1": "pwsh",
}
_EVENTS = {event.lower(): event for event in HOOK_EVENTS}


class Hook(NamedTuple):
    event: str
    path: Path


def hooks_in(folder: Path) -> list[Hook]:
    paths = [folder / name for name in names_in(folder)]
    # Repositories keep a PowerShell twin of each hook for Windows.
    portable = {path.stem.lower() for path in paths if path.suffix.lower() != ".ps1"}
    return [
        Hook(event, path)
        for path in paths
        if (event := _EVENTS.get(path.stem.lower()))
        and path.suffix.lower() in INTERPRETERS
        and not (path.suffix.lower() == ".ps1" and path.stem.lower() in portable)
        and path.is_file()
    ]


def parting_time(paths: Paths, spec: RunSpec) -> float:
    """How long the hub lets a spoke live once it has ended its run, for hooks to hear of it."""
    hooks = (hook for folder in Places(paths, spec, {}).all("hooks") for hook in hooks_in(folder))
    return PARTING_SECONDS if any(hook.event in PARTING_EVENTS for hook in hooks) else 0


def python_plugins(place: Path) -> list[Path]:
    """Modules and packages: `place` itself if it is one, else those in it."""
    entries = [place] if _is_python(place) else [place / name for name in names_in(place)]
    return list(filter(_is_python, entries))


def javascript_plugins(place: Path) -> list[Path]:
    entries = (place / name for name in names_in(place) if name != "node_modules")
    return [
        path
        for path in entries
        if path.suffix.lower() in _JAVASCRIPT
        or any((path / name).is_file() for name in ("package.json", "index.js", "index.ts"))
    ]


def _is_python(path: Path) -> bool:
    return (path.suffix == ".py" and path.is_file()) or (path / "__init__.py").is_file()
