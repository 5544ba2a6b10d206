"""Offers sub-agents, and tells a child who it is. The hub carries the calls out."""

import inspect

from msgspec import Struct

from clined.agent.extension import Extension, Review, Tool, schema_of
from clined.core.messages import ToolUse
from clined.core.teams import inputs, lineage
from clined.host.agents import Definition, definitions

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


_SPAWN_AGENT = delegated(lineage.SPAWN_AGENT, inputs.SpawnAgent)
_REQUEST_SCHEMA = schema_of(_Request)


class Subagents(Extension):
    def load(self) -> None:
        context = self.context
        self._tools: list[Tool] = []
        self._defined: dict[str, Definition] = {}
        if context.spec.spawn_agent and context.spec.mode != "yolo":
            # The root's followers are told of a bad file once, not again by each child.
            report = (lambda _: None) if context.journal.session.parent_id else context.notice
            found = definitions(context.places, report)
            self._defined = {lineage.DEFINED_PREFIX + name: d for name, d in found.items()}
            self._tools = [_SPAWN_AGENT, *map(_defined_tool, self._defined, found.values())]

    def tools(self) -> list[Tool]:
        return self._tools

    def instructions(self) -> str:
        session = self.context.journal.session
        return f"{session.metadata.get(lineage.ROLE, '')}\n\n{_CHILD}" if session.parent_id else ""

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        """The definition goes into the call, so the log has what the child was started with."""
        if tool.run is None and (found := self._defined.get(tool.name)):
            role = self.context.masker.mask(found.prompt)
            review.input = {
                "prompt": use.input["prompt"],
                "systemPrompt": role,
                "tools": found.tools,
            }


def _defined_tool(name: str, definition: Definition) -> Tool:
    description = f"Hand a task to a sub-agent, and get its report. {definition.description}"
    return Tool(name, description.strip(), _REQUEST_SCHEMA, None, _Request, read_only=True)
