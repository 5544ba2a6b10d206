"""Offers sub-agents, and tells a child who it is. The hub carries the calls out."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from clined.agent.extension import Context, Extension, Review, Tool, schema_of
from clined.core.errors import ConfigError
from clined.core.events.run import Ending, Noticed
from clined.core.messages import ToolUse
from clined.core.teams import inputs, lineage
from clined.host import frontmatter

MAX_DEFINITION_BYTES = 50_000
_SUFFIXES = (".md", ".yml", ".yaml")

_CHILD = """\
Another agent gave you your task, and sees only your last message. Make that a focused report: \
what you found or changed, with paths, how you checked it, and what is left. Other agents may be \
working in the same files, so keep to your task and undo nothing of theirs."""


def delegated(name: str, shape: type[inputs.Input], *, pre_approved: bool = False) -> Tool:
    """It changes no file itself, and what it starts is held to this run's mode."""
    schema = schema_of(shape)
    schema.pop("description", None)
    description = " ".join(inspect.cleandoc(shape.__doc__ or "").split())
    return Tool(name, description, schema, None, shape, read_only=True, pre_approved=pre_approved)


class _Request(Struct):
    prompt: inputs.Prose


class _Head(Struct):
    name: str = ""
    description: str = ""
    tools: str | list[str] | None = None


class _Definition(Struct):
    tool: Tool
    prompt: str
    tools: list[str] | None


_SPAWN_AGENT = delegated(lineage.SPAWN_AGENT, inputs.SpawnAgent)
_REQUEST_SCHEMA = schema_of(_Request)


class Subagents(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._enabled = context.spec.spawn_agent and context.spec.mode != "yolo"
        self._load()

    def run_starting(self) -> Ending | None:
        self._load()
        if self.context.journal.session.parent_id is None:
            self.context.journal.stage(*map(Noticed, self._problems))
        return None

    def tools(self) -> Iterator[Tool]:
        if self._enabled:
            yield _SPAWN_AGENT
            yield from (definition.tool for definition in self._defined.values())

    def instructions(self) -> str:
        session = self.context.journal.session
        return f"{session.metadata.get(lineage.ROLE, '')}\n\n{_CHILD}" if session.parent_id else ""

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        """The definition goes into the call, so the log has what the child was started with."""
        if (found := self._defined.get(tool.name)) and found.tool is tool:
            defined = {"systemPrompt": found.prompt, "tools": found.tools}
            review.input = {"prompt": use.input["prompt"], **defined}

    def _load(self) -> None:
        """The workspace's definitions replace the user's of the same name."""
        self._defined: dict[str, _Definition] = {}
        self._problems: list[str] = []
        homes = (self.context.paths.home, Path(self.context.spec.workspace, ".cline"))
        for home in dict.fromkeys(homes) if self._enabled else ():
            for path in sorted((home / "agents").glob("[!.]*")):
                if path.suffix.lower() in _SUFFIXES and path.is_file():
                    try:
                        definition = _read(path)
                        self._defined[definition.tool.name] = definition
                    except (ConfigError, OSError) as error:
                        self._problems.append(f"An agent definition was skipped: {error}")


def _read(path: Path) -> _Definition:
    if path.stat().st_size > MAX_DEFINITION_BYTES:
        raise ConfigError(f"{path} is over {MAX_DEFINITION_BYTES:,} bytes: shorten it")
    head, prompt = frontmatter.read(path, _Head)
    if head == _Head() or not prompt:
        raise ConfigError(f"{path} needs front matter between `---` lines, and then a prompt")
    name = re.sub(r"[^a-z0-9]+", "_", (head.name or path.stem).lower()).strip("_")[:50]
    if not name:
        raise ConfigError(f"{path}: its name needs a letter from a to z, or a digit")
    tools = head.tools.replace(",", " ").split() if isinstance(head.tools, str) else head.tools
    description = f"Hand a task to a sub-agent, and get its report. {head.description}".strip()
    tool = Tool(
        lineage.DEFINED_PREFIX + name, description, _REQUEST_SCHEMA, None, _Request, read_only=True
    )
    return _Definition(tool, prompt, tools)
