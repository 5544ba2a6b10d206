"""Gives the model the user's rules and skills, and the workflow that a prompt names."""

import re
from collections.abc import Iterator

from msgspec import Struct

from clined.agent.extension import Extension, Invocation, Tool
from clined.core.errors import ToolError
from clined.core.events.run import NoteAdded
from clined.host import guidance
from clined.host.environment import as_text
from clined.host.guidance import Document
from clined.host.places import Places

_SLASH_COMMAND = re.compile(r"\s*/([^\s/]+)(?:\s+(.*))?", re.S)
_DESCRIPTION_CHARS = 1024  # the most that the Agent Skills format allows


class Rules(Extension):
    def load(self) -> None:
        context = self.context
        wanted = "rules" in context.spec.extensions
        rules = guidance.rules(context.places, context.notice) if wanted else []
        self._text = context.masker.mask("\n\n".join(_rule(r, context.places) for r in rules))

    def instructions(self) -> str:
        return self._text and f"# Rules\n\nThe user has set these rules for you.\n\n{self._text}"


def _rule(rule: Document, places: Places) -> str:
    # Without the top, which in a worktree would point the model to the user's own tree.
    name = as_text(str(rule.path).removeprefix(f"{places.roots[0]}/"))
    scope = f"Only for files that match: {rule.applies_to}\n\n" if rule.applies_to else ""
    return f"## From {name}\n\n{scope}{rule.body}"


class UseSkill(Struct):
    skill: str
    args: str | None = None


class Skills(Extension):
    """Skills, and workflows, which are skills that only the user calls for."""

    def load(self) -> None:
        context = self.context
        wanted = "skills" in context.spec.extensions
        self._skills = guidance.skills(context.places, context.notice) if wanted else {}
        self._tools = list(self._offer())

    def tools(self) -> list[Tool]:
        return self._tools

    def _offer(self) -> Iterator[Tool]:
        listing = "\n".join(
            f"- {skill.name}: {' '.join(skill.description.split())[:_DESCRIPTION_CHARS]}"
            for skill in self._skills.values()
        )
        if listing:
            purpose = "Get a skill's instructions. When one fits the task, get it before you start."
            yield Tool.typed(
                "skills",
                f"{purpose}\n\n{listing}",
                UseSkill,
                self._use,
                read_only=True,
                pre_approved=True,
            )

    def _use(self, call: Invocation, request: UseSkill) -> str:
        if not (skill := self._skills.get(request.skill.removeprefix("/").lower())):
            known = ", ".join(skill.name for skill in self._skills.values())
            raise ToolError(f"There is no skill {request.skill}. Skills: {known}.")
        return _expanded(skill, request.args)

    def prompted(self, text: str) -> None:
        context = self.context
        if command := _SLASH_COMMAND.fullmatch(text):
            known = self._skills | guidance.workflows(context.places, context.notice)
            if found := known.get(command[1].lower().removesuffix(".md")):
                note = f"/{command[1]} stands for this:\n\n{_expanded(found, command[2])}"
                context.journal.stage(NoteAdded(context.masker.mask(note)))


def _expanded(document: Document, arguments: str | None) -> str:
    folder = as_text(str(document.path.parent))
    origin = f"Instructions of {document.name}, whose files are in {folder}:"
    return "\n\n".join(
        filter(None, (origin, document.body, arguments and f"Arguments: {arguments}"))
    )
