"""Decides whether what is being typed is meant for a request.

A request can appear at any moment, also between two keys of a message. So a line answers it
only if the line was begun after the request had been on the screen for a while, with the input
empty and the keyboard at rest.
"""

from clined.core.events.run import ApprovalRequested

QUIET_SECONDS = 0.7


class Gate:
    def __init__(self) -> None:
        self.shown: ApprovalRequested | None = None
        self.asking: ApprovalRequested | None = None  # what the line in the input is for
        self._stirred = 0.0

    def show(self, request: ApprovalRequested | None, now: float) -> None:
        self.shown, self._stirred = request, now

    def key_pressed(self, now: float) -> None:
        self._stirred = now

    def update(self, now: float, *, typing: bool) -> None:
        """A line that is under way keeps its meaning, even if its request has been settled."""
        if not typing and self.asking != self.shown:
            self.asking = self.shown if now - self._stirred >= QUIET_SECONDS else None
