"""From the outbox to the service: in order in each chat, and no faster than the service allows.

A post leaves the outbox only when the service has taken it, or has refused it for good. A chat
that must wait holds up no other.
"""

import threading
import time
from collections import Counter

from clined.connectors.adapter import Adapter, Post, Report, chat_of, pause_after
from clined.connectors.state import Outgoing, State
from clined.core.errors import ChatError, ChatUnavailableError


class Sender:
    def __init__(self, adapter: Adapter, state: State, report: Report) -> None:
        self._adapter, self._state, self._report = adapter, state, report
        self.sending = threading.Lock()  # whoever stops the process takes it first
        self._free_at: dict[str, float] = {}
        self._started = self._all_free_at = time.monotonic()
        self._failures: Counter[str] = Counter()

    def run(self) -> None:
        while True:
            outgoing = self._next()
            with self.sending:
                self._attempt(outgoing)

    def _next(self) -> Outgoing:
        def due(outgoing: Outgoing) -> float:
            chat = chat_of(outgoing.thread)
            # The process before this one may have posted just now.
            return self._free_at.get(chat, self._started + self._adapter.pauses(chat)[0])

        with self._state.changed:
            while True:
                first = min(self._state.next_posts(), key=due, default=None)
                wait = max(due(first), self._all_free_at) - time.monotonic() if first else None
                if first and wait is not None and wait <= 0:
                    return first
                self._state.changed.wait(wait)

    def _attempt(self, outgoing: Outgoing) -> None:
        chat = chat_of(outgoing.thread)
        here, anywhere = self._adapter.pauses(chat)
        try:
            self._state.sent(outgoing, self._deliver(outgoing))
            del self._failures[chat]
        except ChatUnavailableError as error:
            self._failures[chat] += 1
            here = max(here, pause_after(error, self._failures[chat]))
            anywhere = error.retry_after or anywhere
            self._report(f"{error}; posting to {chat} again in {here:g} s")
        except ChatError as error:
            self._report(f"a post to {outgoing.thread} is dropped: {error}")
            self._state.sent(outgoing, None)
        now = time.monotonic()
        self._free_at[chat], self._all_free_at = now + here, now + anywhere

    def _deliver(self, outgoing: Outgoing) -> str | None:
        if outgoing.request:
            self._state.expect_answer(outgoing.request)
        if not outgoing.closes:
            return self._adapter.send(outgoing.thread, outgoing.post)
        if shown := self._state.shown(outgoing.closes):
            message, asked = shown
            closed = Post(f"{asked.text}\n\n{outgoing.post.text}", asked.verbatim)
            self._adapter.replace(outgoing.thread, message, closed)
        return None
