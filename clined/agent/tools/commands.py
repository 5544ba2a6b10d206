"""The `run_commands` tool.

Commands in the background hold their run open, and their results reach the model by themselves,
so it has nothing to poll. They end with the run.
"""

import contextlib
import threading
from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Context, Invocation, Outcome, Tool
from clined.agent.guards.extension import check_commands
from clined.agent.journal import Cancelled
from clined.agent.tools import shell
from clined.agent.tools.answers import outcome_of
from clined.core.errors import ToolError
from clined.core.events.run import HoldReleased, HoldTaken
from clined.core.messages import answer
from clined.core.run import Run

DEFAULT_TIMEOUT = 1800
MAX_BACKGROUND = 8
_MAX_NEWS_CHARS = 48_000


class Commands(Struct):
    commands: Annotated[list[str], Meta(min_length=1, max_length=50)]
    timeout: Annotated[float, Meta(gt=0, le=86_400, description="Seconds, for each command.")] = (
        DEFAULT_TIMEOUT
    )
    background: bool = False


def _run_commands(call: Invocation, request: Commands) -> Outcome:
    context = call.context
    check_commands(context.spec, request.commands)  # an extension may have changed them since
    if request.background:
        return _start(call, request)

    def stream(text: str) -> None:
        if text:
            call.progress(text)

    return outcome_of([shell.run(context, c, request.timeout, stream) for c in request.commands])


def _start(call: Invocation, request: Commands) -> Outcome:
    journal = call.context.journal
    if sum(hold.in_spoke for hold in journal.run.holds.values()) >= MAX_BACKGROUND:
        raise ToolError(f"{MAX_BACKGROUND} calls are in the background already. Let one end first.")
    label = call.context.masker.mask("; ".join(request.commands))[:200]
    journal.record(HoldTaken(call.use.id, label, in_spoke=True))
    work = (call.context, journal.run, call.use.id, request)
    threading.Thread(target=_in_background, args=work, daemon=True).start()
    started = "Started in the background. You will be given the result when it ends."
    return outcome_of([answer(command, started) for command in request.commands])


def _in_background(context: Context, run: Run, hold_id: str, request: Commands) -> None:
    journal, reports = context.journal, ["Your background commands have ended."]

    def stop_with_run(text: str = "") -> None:
        if journal.session.run is not run:
            raise Cancelled

    with contextlib.suppress(Cancelled):
        try:
            for command in request.commands:
                stop_with_run()
                done = shell.run(context, command, request.timeout, stop_with_run)
                output = done["result"][-_MAX_NEWS_CHARS // len(request.commands) :].rstrip()
                reports.append(
                    f"$ {command[:200]}\n{output}\n{done.get('error', 'Exit status 0.')}"
                )
        except Exception as error:  # the hold must be released, or the run would wait forever
            reports.append(f"They could not be finished: {error}")
        with journal.changed:
            stop_with_run()
            journal.record(HoldReleased(hold_id, context.masker.mask("\n\n".join(reports))))
            journal.changed.notify_all()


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
