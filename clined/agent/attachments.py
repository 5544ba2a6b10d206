"""Attaches the files that a prompt names as `@./path`, exactly as `read_files` would read them."""

import os
import re

import msgspec

from clined.agent.extension import Extension, Invocation, Outcome, Review
from clined.agent.tools.read import READ_FILES
from clined.core.errors import ClinedError, DeniedError, ToolError
from clined.core.events.run import NoteAdded
from clined.core.messages import ToolUse, output_text

MAX_FILES = 20
_MENTION = re.compile(r"""(?<![^\s(\["'`])@(?:"(\.\.?/[^"\n]{1,1000})"|(\.\.?/\S{1,1000}))""")


class Attachments(Extension):
    def prompted(self, text: str) -> None:
        context = self.context
        # A child's prompt is a model's, and a model must ask for a file like any other.
        if "@" not in text or context.journal.session.parent_id:
            return
        paths = list(dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(text)))
        for path in paths[:MAX_FILES]:
            if not os.path.lexists(os.path.join(context.spec.cwd, path)):
                path = path.rstrip(".,;:!?)]\"'`")
            try:
                outcome = self._read(path)
            except ClinedError as error:
                context.notice(f"@{path} is not attached: {error}")
            else:
                note = context.masker.mask(f"The file {path}:\n\n{output_text(outcome.output)}")
                context.journal.stage(NoteAdded(note, outcome.images))
        if len(paths) > MAX_FILES:
            context.notice(f"Only the first {MAX_FILES} of {len(paths)} files are attached.")

    def _read(self, path: str) -> Outcome:
        context, tool = self.context, READ_FILES
        if not context.spec.offers(tool.name):
            raise DeniedError(f"this run may not use {tool.name}.")
        review = Review({"files": [{"path": path}]}, needs_approval=False)  # the user named it
        for extension in context.extensions:
            extension.before_tool(tool, ToolUse("attachment", tool.name, review.input), review)
        if review.ending or review.needs_approval:
            raise DeniedError(review.ending.text if review.ending else "it needs approval.")
        assert tool.run
        call = Invocation(context, ToolUse("attachment", tool.name, review.input))
        outcome: Outcome = tool.run(call, msgspec.convert(review.input, tool.input_type))
        if outcome.error:
            raise ToolError(outcome.error)
        return outcome
