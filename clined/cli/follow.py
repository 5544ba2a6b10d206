"""Shows a watch's events, and puts its requests to the person at the terminal, if there is one."""

import contextlib
import os
import select
import sys
import termios

from clined.cli.shared import complain
from clined.cli.views import View
from clined.core.endings import EXIT_STATUS
from clined.core.errors import ApprovalNotFoundError, NeedsPersonError
from clined.core.events.run import ApprovalRequested
from clined.sdk.describe import response_to
from clined.sdk.watch import Watch

_POLL_SECONDS = 0.05


def follow(watch: Watch, view: View) -> int:
    """Return the exit status of the last run seen."""
    asked: str | None = None
    with contextlib.ExitStack() as stack:
        terminal: int | None = None
        while not watch.done:
            answering = watch.live and not watch.observing
            request = next(iter(watch.requests.values()), None) if answering else None
            if record := watch.next(_POLL_SECONDS if request else None):
                view.show(record)
            elif request and request.approval_id in watch.requests:
                if terminal is None:
                    terminal = _open_terminal(watch.session_id, request)
                    stack.callback(os.close, terminal)
                if asked != request.approval_id:
                    asked = request.approval_id
                    _ask(terminal, request, view)
                typed = select.select([terminal], [], [], 0)[0]
                if typed and not _answer(watch, terminal, request):
                    asked = None
    return EXIT_STATUS[watch.ended.reason] if watch.ended else 1


def _open_terminal(session_id: str, request: ApprovalRequested) -> int:
    with contextlib.suppress(OSError):
        if sys.stderr.isatty():
            return os.open("/dev/tty", os.O_RDWR)
    raise _unanswered(session_id, request)


def _unanswered(session_id: str, request: ApprovalRequested) -> NeedsPersonError:
    key = request.approval_id
    if request.question:
        cure = f'`clined answer {key} "..."`'
    else:
        cure = f"`clined approve {key}` or `clined deny {key}`"
    return NeedsPersonError(f"session {session_id} waits for you: {cure}")


def _ask(terminal: int, request: ApprovalRequested, view: View) -> None:
    view.present(request)
    termios.tcflush(terminal, termios.TCIFLUSH)  # what was typed earlier answers nothing
    prompt = b"Your answer: " if request.question else b"Allow? [y/n, or n and a reason] "
    os.write(terminal, prompt)


def _answer(watch: Watch, terminal: int, request: ApprovalRequested) -> bool:
    """False if the line that was typed is no answer."""
    if not (typed := os.read(terminal, 4096)):
        raise _unanswered(watch.session_id, request)
    if (response := response_to(request, typed.decode(errors="replace"))) is None:
        return False
    try:
        watch.client.call(
            "approval.respond",
            sessionId=watch.session_id,
            approvalId=request.approval_id,
            **response,
        )
    except ApprovalNotFoundError:
        complain("someone else answered first")
    return True
