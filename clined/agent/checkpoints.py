"""Takes a checkpoint before a run's first call that could change a file; its end seals it."""

import contextlib
import functools
from collections.abc import Iterator

from clined.agent.extension import Context, Extension, Review, Tool
from clined.agent.guards.access import real
from clined.agent.guards.sandbox import git_in
from clined.agent.tools.dialogue import ASK_QUESTION
from clined.core.errors import ClinedError
from clined.core.events.run import Ending
from clined.core.messages import ToolUse
from clined.host.checkpoints.checkpoint import Checkpoint
from clined.host.worktree import repository_root


class Checkpoints(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tried: str | None = None

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        context, spec, run_id = self.context, self.context.spec, self.context.journal.run.id
        harmless = tool is ASK_QUESTION or (tool.read_only and tool.run)  # or it may start a child
        if harmless or self._tried == run_id or spec.mode == "plan" or not spec.checkpoints:
            return
        self._tried = run_id
        if top := repository_root(spec.workspace):
            with self._reporting("No checkpoint was taken, so this run cannot be undone"):
                git = git_in(context, top)
                Checkpoint.take(
                    context.paths, context.session_id, run_id, git, real(spec.workspace)
                )

    def run_starting(self) -> None:
        """The hub may have ended the last run, in which case its checkpoint is still open."""
        runs = self.context.journal.session.runs
        ended = {run.ended: run_id for run_id, run in runs.items() if run.started and run.ended}
        if ended:
            self._seal(ended[max(ended)], max(ended))

    def run_ending(self, ending: Ending) -> None:
        self._seal(self.context.journal.run.id, None)

    def _seal(self, run_id: str, ended: int | None) -> None:
        context, git_at = self.context, functools.partial(git_in, self.context)
        with self._reporting("A checkpoint could not be completed"):
            for checkpoint in Checkpoint.all_of(context.paths, context.session_id, git_at, run_id):
                checkpoint.seal(ended)
                checkpoint.discard_if_empty()

    @contextlib.contextmanager
    def _reporting(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except (ClinedError, OSError) as error:
            self.context.notice(f"{consequence}: {error}")
