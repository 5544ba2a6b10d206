"""The tools that every agent has, by mode."""

from collections.abc import Iterator

from clined.agent.extension import Extension, Tool
from clined.agent.tools.commands import RUN_COMMANDS
from clined.agent.tools.dialogue import ASK_QUESTION, SUBMIT_AND_EXIT
from clined.agent.tools.editor import EDITOR
from clined.agent.tools.read import READ_FILES
from clined.agent.tools.search import SEARCH_CODEBASE


class BuiltinTools(Extension):
    def tools(self) -> Iterator[Tool]:
        spec = self.context.spec
        yield from (READ_FILES, SEARCH_CODEBASE)
        if spec.mode != "plan":
            yield from (RUN_COMMANDS, EDITOR)
        if spec.mode == "yolo":
            yield SUBMIT_AND_EXIT
        elif spec.can_wait:
            yield ASK_QUESTION
