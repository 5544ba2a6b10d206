"""The interactive terminal. Importing this package costs nothing until `converse` is called."""

import os
from typing import TYPE_CHECKING

from clined.cli.shared import Invocation

if TYPE_CHECKING:
    from clined.cli.conversation import Conversation


def is_possible(call: Invocation) -> bool:
    """Whether a person is at a terminal that can be drawn on, and wants no JSON."""
    capable = os.environ.get("TERM", "dumb") not in ("", "dumb", "unknown")
    return not call.json and capable and os.isatty(0) and os.isatty(1)


def converse(
    call: Invocation,
    conversation: "Conversation",
    *,
    prompt: str = "",
    since: int | None = None,
    verbose: bool = False,
) -> int:
    """Stay in a session until the person leaves. Without `since`, its recent turns come first."""
    from clined.cli.terminal.controller import Controller

    return Controller(call, conversation, verbose=verbose).run(prompt, since)
