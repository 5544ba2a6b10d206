"""The tools that every agent has, by mode."""

from collections.abc import Iterator

from clined.agent.extension import Extension, Tool
from clined.agent.guards import sandbox
from clined.agent.tools.commands import RUN_COMMANDS
from clined.agent.tools.dialogue import ASK_QUESTION, SUBMIT_AND_EXIT
from clined.agent.tools.editor import EDITOR
from clined.agent.tools.patch import APPLY_PATCH
from clined.agent.tools.read import READ_FILES
from clined.agent.tools.search import SEARCH_CODEBASE
from clined.agent.tools.web import FETCH_WEB_CONTENT

_KNOW_PATCHES = ("gpt", "codex")  # these models were trained on `apply_patch`


class BuiltinTools(Extension):
    def tools(self) -> Iterator[Tool]:
        spec = self.context.spec
        yield from (READ_FILES, SEARCH_CODEBASE)
        if not (spec.confined and sandbox.obstacle(self.context)):
            yield RUN_COMMANDS
        if spec.mode != "plan":
            yield EDITOR
            if spec.provider == "script" or any(n in spec.model.lower() for n in _KNOW_PATCHES):
                yield APPLY_PATCH
        if spec.sandbox_network or not spec.sandbox:
            yield FETCH_WEB_CONTENT
        if spec.mode == "yolo":
            yield SUBMIT_AND_EXIT
        elif spec.can_wait:
            yield ASK_QUESTION
