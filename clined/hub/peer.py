"""One client's connection. Its commands run side by side, and a bad frame costs only itself."""

import asyncio
import contextlib
from typing import TYPE_CHECKING, Protocol

import msgspec

from clined.core.errors import BusyError, ClinedError, CommandTimeoutError, UsageError
from clined.core.events import Record
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.core.session import Participant
from clined.host.logs import log
from clined.hub.access import Identity
from clined.hub.commands import dispatch
from clined.hub.feed import Feed, Subscription, notice
from clined.protocol import frames

if TYPE_CHECKING:
    from clined.hub.hub import Hub

MAX_OPEN_COMMANDS = 2048
_FAREWELL_SECONDS = 1.0

_decode = msgspec.json.Decoder(frames.ClientFrame).decode


class Channel(Protocol):
    """A way to a client. Both calls raise `ConnectionError` once it is closed."""

    async def receive(self) -> bytes: ...

    async def send(self, frame: bytes) -> None: ...

    async def close(self) -> None: ...


class Peer:
    def __init__(self, hub: "Hub", channel: Channel, identity: Identity) -> None:
        self.hub = hub
        self.channel = channel
        self.identity = identity
        self.registration: Json | None = None
        self.attached: dict[str, Participant] = {}
        self.connected = True
        self.since = now_ms()
        self.feed = Feed(hub.feeds, self.send)
        self._open_commands = 0

    @property
    def client_id(self) -> str:
        return str(self.registration["clientId"]) if self.registration else "anonymous"

    @property
    def actor(self) -> str:
        return self.identity.signed(self.client_id)

    async def serve(self) -> None:
        self.hub.peers.add(self)
        pump = self.hub.tasks.spawn(self._pump())
        try:
            with contextlib.suppress(ConnectionError):
                while True:
                    await self._take(await self.channel.receive())
        finally:
            self.connected = False
            self.hub.peers.discard(self)
            pump.cancel()
            self.feed.close()
            for service in self.hub.services:
                service.departed(self)

    async def send(self, frame: bytes) -> None:
        try:
            await self.channel.send(frame)
        except ConnectionError:
            self.connected = False
            await asyncio.sleep(0)  # lets `serve` notice, and stop the feed

    async def finish(self) -> None:
        """Send what is committed, if the client takes it promptly, and hang up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await self.feed.caught_up()
                await asyncio.sleep(0.002)  # for the replies that waited on those events
                await self.channel.close()

    async def _pump(self) -> None:
        try:
            await self.feed.pump()
        except Exception:
            await self.channel.close()  # a feed with a gap would be worse than none
            raise

    async def _take(self, data: bytes) -> None:
        try:
            frame = _decode(data)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            if request_id := _request_id_in(data):
                await self.send(frames.reply(request_id, UsageError(f"malformed command: {error}")))
            return
        if isinstance(frame, frames.CommandFrame):
            if self._open_commands < MAX_OPEN_COMMANDS:
                self._open_commands += 1
                self.hub.tasks.spawn(self._answer(frame.envelope))
            else:
                refusal = BusyError(
                    f"this connection has {MAX_OPEN_COMMANDS} commands open already"
                )
                await self.send(frames.reply(frame.envelope.request_id, refusal))
            return
        await asyncio.sleep(0)  # commands that came earlier start first
        if isinstance(frame, frames.Unsubscribe):
            self.feed.unsubscribe(frame.session_id)
            return
        try:
            self.hub.access.check(self, "read", frame.session_id)
            subscription = self.feed.subscribe(frame.session_id, frame.since_sequence, frame.format)
            if subscription:
                await self._offer_approvals(subscription)
        except ClinedError as error:
            await self.send(notice(str(error), frame.session_id, code=error.code))

    async def _offer_approvals(self, subscription: Subscription) -> None:
        """Repeat, without a sequence, the open requests that replay will not bring."""
        live, renderer = self.hub.sessions.live, self.hub.feeds.renderer
        offers = []
        for session_id in [subscription.stream] if subscription.stream else list(live):
            if session_id in live and (still_open := live[session_id].approvals):
                for request in renderer.session_at(session_id, subscription.cursor).approvals:
                    if request in still_open:
                        record = Record(0, session_id, now_ms(), request)
                        offers += renderer.render(record, subscription.format, sequenced=False)
        for offer in offers:
            await self.send(offer)

    async def _answer(self, command: frames.Command) -> None:
        # A command that times out is not cancelled: half of one could leave anything behind.
        timer = None
        if command.timeout_ms and command.timeout_ms > 0:
            timer = self.hub.loop.call_later(
                min(command.timeout_ms, 1e10) / 1000, self._time_out, command
            )
        outcome: Json | ClinedError | None
        try:
            outcome = await dispatch(self, command)
        except ClinedError as error:
            outcome = error
        except Exception as error:
            log.exception("a command failed", command=command.command)
            outcome = ClinedError(f"{command.command} failed ({error!r}): see `clined hub logs`")
        finally:
            if timer:
                timer.cancel()
        try:
            if command.request_id:
                await self.send(frames.reply(command.request_id, outcome))
        finally:
            self._open_commands -= 1

    def _time_out(self, command: frames.Command) -> None:
        error = CommandTimeoutError(f"{command.command} took over {command.timeout_ms:g} ms")
        self.hub.tasks.spawn(self.send(frames.reply(command.request_id, error)))
        command.request_id = ""  # one reply is enough


def _request_id_in(data: bytes) -> str | None:
    with contextlib.suppress(
        msgspec.DecodeError, ValueError, RecursionError, LookupError, TypeError
    ):
        request_id = msgspec.json.decode(data)["envelope"]["requestId"]
        return request_id if isinstance(request_id, str) else None
    return None
