"""The `run_commands` tool.

Commands in the background hold their run open, and their results reach the model by themselves,
so it has nothing to poll. They end with the run.
"""

import contextlib
import threading
from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Invocation, Outcome, Tool
from clined.agent.guards.extension import check_commands
from clined.agent.journal import Cancelled
from clined.agent.tools import shell
from clined.agent.tools.answers import outcome_of
from clined.core.errors import ToolError
from clined.core.events.run import HoldReleased, HoldTaken
from clined.core.messages import Json, answer

DEFAULT_TIMEOUT = 1800
MAX_BACKGROUND = 8
_MAX_NEWS_CHARS = 48_000
_HELD = "Running in the background. You will be given the result when it ends."


class Commands(Struct):
    commands: Annotated[list[str], Meta(min_length=1, max_length=50)]
    timeout: Annotated[float, Meta(gt=0, le=86_400, description="Seconds, for each command.")] = (
        DEFAULT_TIMEOUT
    )
    background: bool = False


def _run_commands(call: Invocation, request: Commands) -> Outcome:
    context = call.context
    check_commands(context.spec, request.commands)  # an extension may have changed them since
    held = sum(hold.in_spoke for hold in context.journal.run.holds.values())
    if request.background and held >= MAX_BACKGROUND:
        raise ToolError(f"{MAX_BACKGROUND} calls are in the background already. Let one end first.")
    return _Job(call, request).outcome()


class _Job:
    """One call's commands. They have a thread, so that the call can return before they end."""

    def __init__(self, call: Invocation, request: Commands) -> None:
        self._call, self._request = call, request
        self._journal, self._mask = call.context.journal, call.context.masker.mask
        self._run = self._journal.run
        self._results: list[Json] = []
        self._failure: BaseException | None = None
        self._held = self._ended = self._abandoned = False

    def outcome(self) -> Outcome:
        journal, call = self._journal, self._run.calls[self._call.use.id]
        thread = threading.Thread(target=self._work, daemon=True)
        if self._request.background:
            self._hold()
        thread.start()
        try:
            with journal.changed:
                journal.wait(lambda: self._held or self._ended or call.detached)
                if not (self._held or self._ended):
                    self._hold()
        except BaseException:
            self._abandoned = True
            thread.join()
            raise
        if self._held:
            return outcome_of([answer(command, _HELD) for command in self._request.commands])
        if self._failure:
            raise self._failure
        return outcome_of(self._results)

    def _hold(self) -> None:
        label = self._mask("; ".join(self._request.commands))[:200]
        self._held = True
        self._journal.record(HoldTaken(self._call.use.id, label, in_spoke=True))

    def _work(self) -> None:
        journal, context, timeout = self._journal, self._call.context, self._request.timeout
        try:
            for command in self._request.commands:
                self._tick("")
                self._results.append(shell.run(context, command, timeout, self._tick))
        except (Exception, Cancelled) as failure:  # whoever waits must still hear of the end
            self._failure = failure
        with journal.changed, contextlib.suppress(Cancelled):
            self._ended = True
            if self._held and journal.session.run is self._run:
                journal.record(HoldReleased(self._call.use.id, self._mask(self._news())))
            journal.changed.notify_all()

    def _tick(self, text: str) -> None:
        if self._abandoned or self._journal.session.run is not self._run:
            raise Cancelled
        with self._journal.changed:
            if text and not self._held:
                self._call.progress(text)

    def _news(self) -> str:
        commands, reports = self._request.commands, ["Your background commands have ended."]
        for command, done in zip(commands, self._results, strict=False):
            output = done["result"][-_MAX_NEWS_CHARS // len(commands) :].rstrip()
            reports.append(f"$ {command[:200]}\n{output}\n{done.get('error', 'Exit status 0.')}")
        if self._failure:
            reports.append(f"They could not be finished: {self._failure}")
        return "\n\n".join(reports)


RUN_COMMANDS = Tool.typed(
    "run_commands",
    "Run bash commands one after another, each in a new shell in the working directory, with no "
    "terminal and no input. You get stdout and stderr together. Long output is cut in the middle "
    "and saved to a file whose path you are given. With `background` the call returns at once and "
    "the result comes when the commands end: do other work or end your turn, and never poll. For "
    "a server, which does not end, use `&` instead.",
    Commands,
    _run_commands,
)
