"""The ways in which the command line shows a session's events."""

import sys

import click

from clined.cli.options import together, under
from clined.cli.shared import Invocation
from clined.core.events import Record
from clined.core.events.run import ApprovalRequested, RunStarted
from clined.core.events.session import PromptAccepted, PromptEdited, PromptJoined
from clined.sdk.describe import request_text

_flag = under("Output")
view_flags = together(
    _flag("-v", "--verbose", is_flag=True, help="Also show reasoning and all tool output."),
    _flag("--partial", is_flag=True, help="With --json, also print each chunk as it comes."),
    _flag(
        "--json-format",
        type=click.Choice(["say", "events"]),
        help="Which JSON lines to print.  [default: say]",
    ),
)


class View:
    def __init__(self) -> None:
        self._prompts: dict[str, str] = {}

    def show(self, record: Record) -> None:
        raise NotImplementedError

    def present(self, request: ApprovalRequested) -> None:
        """Put a request before the person who is about to be asked."""
        print(request_text(request), file=sys.stderr, flush=True)

    def task_in(self, record: Record) -> str | None:
        """The prompt that reaches the model with this event. Call it for every event."""
        match event := record.event:
            case PromptAccepted() | PromptEdited() if event.text:
                self._prompts[event.run_id] = event.text
            case RunStarted():
                return self._prompts.pop(event.run_id, None)
            case PromptJoined():
                self._prompts.pop(event.run_id, None)
                return event.text
        return None


def make_view(
    call: Invocation,
    *,
    partial: bool = False,
    json_format: str | None = None,
    verbose: bool = False,
    transcript: bool = False,
) -> View:
    """In a `transcript` everything is the result; otherwise only what the model says is."""
    call.json = call.json or json_format is not None
    if json_format == "events":
        from clined.cli.views.agent_events import AgentEventsView

        return AgentEventsView(verbose=verbose)
    if call.json:
        from clined.cli.views.say import SayView

        return SayView(partial=partial)
    from clined.cli.views.human import HumanView

    return HumanView(verbose=verbose, transcript=transcript)
