"""Subscriptions, as cursors over the log.

Replay and live delivery are one path: a commit only marks a subscription as behind. A
connection's feed holds one event at a time, so a reader that stalls costs no memory, and it
sends all its subscriptions in one sequence order.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from clined.core.errors import DamagedLogError, UsageError
from clined.core.events import Record
from clined.core.ids import now_ms
from clined.hub.rendering import Renderer
from clined.protocol import frames
from clined.protocol.frames import MAX_SUBSCRIPTIONS
from clined.store.log import STRIDE, Log

_PAGE = 256


@dataclass(eq=False)
class Subscription:
    feed: "Feed"
    stream: str | None  # None for every stream
    cursor: int  # the last wire sequence that the client has
    format: str


class Feeds:
    """Knows who follows what."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.renderer = Renderer(log)
        self.head = log.head()
        self.following: dict[str | None, set[Subscription]] = {}

    def committed(self, records: list[Record]) -> None:
        self.renderer.committed(records)
        self._advance(records[-1].sequence)

    def poll(self) -> None:
        """Notice what other processes have appended."""
        self._advance(self.log.head())

    def _advance(self, head: int) -> None:
        """Whoever has an event up to `head` is marked at once, or one order could not be kept."""
        if head > self.head and self.following:
            for stream in (None, *self.log.streams_between(self.head, head)):
                for subscription in self.following.get(stream, ()):
                    subscription.feed.fell_behind(subscription)
        self.head = max(self.head, head)


class Feed:
    """One connection's subscriptions."""

    def __init__(self, feeds: Feeds, send: Callable[[bytes], Awaitable[None]]) -> None:
        self.subscriptions: dict[str | None, Subscription] = {}
        self._feeds = feeds
        self._send = send
        self._behind: set[Subscription] = set()
        self._asides: deque[bytes] = deque(maxlen=_PAGE)
        self._work = asyncio.Event()
        self._busy = False
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []

    def subscribe(self, stream: str | None, since: int | None, format: str) -> Subscription | None:
        """None if it repeats one. A cursor past the log's end, as from another hub, means now."""
        if stream in self.subscriptions:
            return None
        if len(self.subscriptions) >= MAX_SUBSCRIPTIONS:
            raise UsageError(f"a connection can have {MAX_SUBSCRIPTIONS} subscriptions at most")
        feeds = self._feeds
        feeds.poll()
        end = feeds.head + STRIDE - 1
        subscription = Subscription(
            self, stream, end if since is None else max(min(since, end), 0), format
        )
        self.subscriptions[stream] = subscription
        feeds.following.setdefault(stream, set()).add(subscription)
        if subscription.cursor < end:
            self.fell_behind(subscription)
        return subscription

    def unsubscribe(self, stream: str | None) -> None:
        if subscription := self.subscriptions.pop(stream, None):
            self._behind.discard(subscription)
            followers = self._feeds.following[stream]
            followers.remove(subscription)
            if not followers:
                del self._feeds.following[stream]

    def fell_behind(self, subscription: Subscription) -> None:
        self._behind.add(subscription)
        self._busy = True
        self._work.set()

    def aside(self, frame: bytes) -> None:
        """Send an event that is not from the log. A reader that stalls loses the oldest."""
        self._asides.append(frame)
        self._work.set()

    async def caught_up(self) -> None:
        """Wait until all that is committed now has been sent."""
        if self._busy:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append((self._feeds.head, waiter))
            await waiter

    async def pump(self) -> None:
        while True:
            await self._work.wait()
            self._work.clear()
            while self._behind:
                self._release(await self._send_page())
                if self._behind:
                    await asyncio.sleep(0)  # a long replay must leave room for other clients
            self._busy = False
            self._release(self._feeds.head)
            while self._asides:
                await self._send(self._asides.popleft())

    def close(self) -> None:
        for stream in list(self.subscriptions):
            self.unsubscribe(stream)
        self._busy = False
        self._release(self._feeds.head)

    def _release(self, horizon: int) -> None:
        for target, waiter in self._waiters:
            if target <= horizon and not waiter.done():
                waiter.set_result(None)
        self._waiters = [entry for entry in self._waiters if not entry[1].done()]

    async def _send_page(self) -> int:
        """Send the next events in order; return the sequence up to which all are sent."""
        log, head = self._feeds.log, self._feeds.head
        pages = {
            s: log.sequences(s.stream, s.cursor - STRIDE + 1, head, _PAGE) for s in self._behind
        }
        horizon = min((page[-1] for page in pages.values() if len(page) == _PAGE), default=head)
        self._behind = {
            s for s, page in pages.items() if len(page) == _PAGE or page[-1:] > [horizon]
        }
        due = [
            (sequence, s) for s, page in pages.items() for sequence in page if sequence <= horizon
        ]
        sent = None
        for sequence, subscription in sorted(due, key=lambda entry: entry[0]):
            seen, subscription.cursor = subscription.cursor, sequence + STRIDE - 1
            active = self.subscriptions.get(subscription.stream) is subscription
            if active and sent != (sent := (sequence, subscription.format)):
                for frame in self._frames(sequence, subscription)[max(seen + 1 - sequence, 0) :]:
                    await self._send(frame)
        return horizon

    def _frames(self, sequence: int, subscription: Subscription) -> list[bytes]:
        try:
            return self._feeds.renderer.frames(sequence, subscription.format)
        except DamagedLogError as error:
            return [notice(str(error), subscription.stream, code=error.code)]


def notice(message: str, session_id: str | None = None, *, code: str) -> bytes:
    """Word of trouble that the log itself cannot carry."""
    payload = {"message": message, "noticeType": "status", "reason": code}
    return frames.event("session.notice", payload, time=now_ms(), session_id=session_id)
