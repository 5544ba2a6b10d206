"""The terminal's two threads that wait for the hub, so that the keyboard never does.

One carries out jobs in the order in which they were typed, and the other reads events. Both
report through `inbox`, which is bounded: a terminal that stalls holds up only its own feed.
"""

import contextlib
import math
import queue
import threading
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from clined.cli.conversation import Conversation
from clined.core.errors import ClinedError
from clined.core.events import Record
from clined.core.events.run import ApprovalRequested
from clined.sdk.watch import SessionWatch

RECENT_TURNS = 50
_POLL_SECONDS = 2
_INBOX = 4096
_LEAVING_SECONDS = 3
_NAMES = {"clined-cli": "terminal", "clined-acp": "editor"}


class Arrival(NamedTuple):
    record: Record
    live: bool
    request: ApprovalRequested | None  # the first that is open after it


class Note(NamedTuple):
    text: str
    style: str = ""


class Link:
    def __init__(self, conversation: Conversation, wake: Callable[[], None]) -> None:
        self.conversation = conversation
        self.inbox: queue.Queue[Arrival | Note | Exception] = queue.Queue(_INBOX)
        self.others = ""
        self.observing = False
        self._wake = wake
        self._jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._stale = False
        self._following = False

    def start(self, since: int | None) -> None:
        """From here on it waits for a lost hub however long that takes."""
        conversation = self.conversation
        if conversation.exists:
            if since is None:
                reply = conversation.client.call(
                    "session.recent", sessionId=conversation.id, turns=RECENT_TURNS
                )
                if since := reply["sinceSequence"]:
                    whole = f"clined history show {conversation.id[-5:]}"
                    self.tell(f"… earlier turns are left out: `{whole}` prints them all", "dim")
            self._follow(since or 0)
            self._outdated()
        conversation.client.patience = math.inf
        self._spawn(self._work)

    def do(self, job: Callable[[], object]) -> None:
        self._jobs.put(job)

    def tell(self, text: str, style: str = "") -> None:
        self._post(Note(text, style))

    def finish(self) -> bool:
        """Wait a little for the jobs that are left. False if they did not reach the hub."""
        done = threading.Event()
        self.do(done.set)
        return done.wait(_LEAVING_SECONDS)

    def _post(self, item: Arrival | Note | Exception) -> None:
        self.inbox.put(item)
        self._wake()

    def _spawn(self, work: Callable[[], None]) -> None:
        def supervised() -> None:
            try:
                work()
            except Exception as error:  # the terminal ends with it
                self._post(error)

        threading.Thread(target=supervised, daemon=True).start()

    def _work(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                job = self._look_around
            try:
                job()
            except (ClinedError, OSError) as error:
                self.tell(str(error), "red")
            if self.conversation.exists and not self._following:
                self._follow(0)
                self._outdated()
            self._wake()

    def _follow(self, since: int) -> None:
        watch = SessionWatch(self.conversation.client, self.conversation.id, since, follow=False)
        self._following, self.observing = True, watch.observing
        self._spawn(lambda: self._read(watch))

    def _read(self, watch: SessionWatch) -> None:
        while True:
            if record := watch.next():
                self._post(Arrival(record, watch.live, next(iter(watch.requests.values()), None)))
                if watch.live and not record.event.transient:
                    self._outdated()

    def _outdated(self) -> None:
        if not self._stale:
            self._stale = True
            self.do(self._refresh)

    def _refresh(self) -> None:
        self._stale = False
        with contextlib.suppress(ClinedError):  # the next prompt reports what is wrong
            self.conversation.refresh()
        self._look_around()

    def _look_around(self) -> None:
        client, session_id = self.conversation.client, self.conversation.id
        if not self._following:
            return
        present = client.call("session.presence", sessionId=session_id)["clients"]
        others = [row for row in present if row["clientId"] != client.id]
        kinds = Counter(
            "observer"
            if row["role"] == "observer"
            else _NAMES.get(kind := str(row["clientType"]), kind.removeprefix("clined-"))
            for row in others
        )
        self.others = ", ".join(f"{n} {kind}s" if n > 1 else kind for kind, n in kinds.items())
