"""Schedules that are Markdown files: YAML front matter, then the prompt."""

import os
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from clined.core.errors import ConfigError, UsageError
from clined.core.events.schedule import Overlap, Schedule
from clined.core.messages import Json
from clined.core.spec import Customisation, Mode, RunSpec
from clined.core.triggers import fingerprint
from clined.host import frontmatter, settings, spelling
from clined.host.paths import Paths
from clined.host.schedules import amended
from clined.protocol.schedules import ModelSelection

MAX_BYTES = 1 << 20

Stamp = tuple[int, int]  # a file's time of change in milliseconds, and its size

_KEY_OF_KIND = {".cron": "schedule", ".event": "event"}


class _Head(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Most keys are fields of the wire's schedule record, and are checked as those are."""

    workspace_root: str
    id: str | None = None
    title: str | None = None
    prompt: str = ""
    schedule: str | None = None
    timezone: str | None = None
    event: str | None = None
    filters: Json | None = None
    debounce_seconds: float | None = None
    dedupe_window_seconds: float | None = None
    cooldown_seconds: float | None = None
    overlap: Overlap | None = None
    max_parallel: int | None = None
    catch_up_seconds: float | None = None
    pause_after: int | None = None
    enabled: bool | None = None
    notify: list[str] | None = None
    tags: list[str] | None = None
    metadata: Json | None = None
    mode: Mode | None = None
    system_prompt: str | None = None
    model_selection: ModelSelection | None = None
    max_iterations: int | None = None
    timeout_seconds: float | None = None
    tools: list[str] | str | None = None
    extensions: list[Customisation] | None = None
    notes_directory: str | None = None
    options: Json = {}
    source: Any = None  # Cline's, with no effect here


def scan(root: Path) -> dict[str, Stamp]:
    found = {}
    for place, folders, names in os.walk(root):
        hidden = ("reports",) if place == str(root) else ()  # Cline writes Markdown there
        folders[:] = [name for name in folders if name not in hidden and name[0] != "."]
        for name in names:
            path = os.path.join(place, name)
            if name.lower().endswith(".md") and name[0] != "." and path.isprintable():
                try:
                    info = os.stat(path)
                except OSError:
                    continue  # it went away meanwhile, or is a link to nothing
                found[path] = info.st_mtime_ns // 1_000_000, info.st_size
    return found


def read(paths: Paths, file: str, stamp: Stamp, known: Schedule | None, now: int) -> Schedule:
    """The file's schedule. `known` is what it gave last, which stands if the text is the same."""
    if stamp[1] > MAX_BYTES or not os.path.isfile(file):
        raise ConfigError(f"{file} is not a file of up to {MAX_BYTES >> 20} MiB")
    text = settings.read_text(Path(file))
    if known and known.digest == fingerprint(text):
        return known
    head, body = frontmatter.parse(text, _Head, file)
    identity = fingerprint(head.id or os.path.relpath(file, paths.cron))
    changed = min(max(stamp[0], 1), now)
    try:
        fields = _fields(head, body, Path(file), changed)
        schedule = amended(paths, Schedule(schedule_id=f"spec_{identity}"), fields, None, now)
    except UsageError as error:
        raise ConfigError(f"{file}: {error}") from None
    if schedule.run_at and _cline_has_worked_since(paths, changed):
        why = "Cline may have run it already: start it with `clined schedule trigger`."
        schedule = structs.replace(schedule, enabled=False, paused_reason=why)
    return structs.replace(schedule, file=file, digest=fingerprint(text))


def _fields(head: _Head, body: str, path: Path, changed: int) -> Json:
    kind = Path(path.stem).suffix.lower()
    for suffix, key in _KEY_OF_KIND.items():
        if bool(getattr(head, key)) != (kind == suffix):
            raise ConfigError(f"`{key}` must be in files named *{suffix}.md, and in no others")
    prompt, options = body or head.prompt, spelling.respelled(head.options, RunSpec)
    if prompt and (notes := head.notes_directory):
        prompt += f"\n\nNotes from earlier runs are in {notes}. Read them, and leave yours there."
    if head.tools is not None:
        names = head.tools.split(",") if isinstance(head.tools, str) else head.tools
        allowed = {name.strip(): {"enabled": True} for name in names}
        options = options | {"tool_policies": {"*": {"enabled": False}} | allowed}
    if head.extensions is not None:
        options = options | {"extensions": head.extensions}
    fields: Json = msgspec.to_builtins(head)
    return fields | {
        "name": head.title or path.name.partition(".")[0],
        "prompt": prompt,
        "workspaceRoot": os.path.expanduser(head.workspace_root),
        "cronPattern": head.schedule,
        "runAt": None if kind in _KEY_OF_KIND else changed,
        "options": options,
    }


def _cline_has_worked_since(paths: Paths, time: int) -> bool:
    """Cline's own scheduler reads the same folder."""
    return any(store.stat().st_mtime * 1000 > time for store in paths.data.glob("db/cron.db*"))
