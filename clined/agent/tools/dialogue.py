"""The tools that speak to the user."""

from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Invocation, Outcome, Tool
from clined.core.events.run import Ending, Reason


class Question(Struct):
    question: Annotated[str, Meta(min_length=1)]
    options: Annotated[
        list[str], Meta(description="Likely answers; the user may give another.")
    ] = []


class Submission(Struct):
    summary: str
    verified: Annotated[bool, Meta(description="True only if you checked that the task is done.")]


def _submit(call: Invocation, submission: Submission) -> Outcome:
    reason: Reason = "completed" if submission.verified else "unverified"
    return Outcome("Submitted.", ending=Ending(reason, submission.summary))


# It has no `run`: the question is an event, and the answer, days later perhaps, is the result.
ASK_QUESTION = Tool.typed(
    "ask_question",
    "Ask the user, and wait. The answer may take hours, so ask only what you cannot find out or "
    "sensibly decide.",
    Question,
    read_only=True,
)
SUBMIT_AND_EXIT = Tool.typed(
    "submit_and_exit",
    "End the run with your final report.",
    Submission,
    _submit,
    read_only=True,
    pre_approved=True,
)
