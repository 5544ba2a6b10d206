"""One attempt at a streamed call, the same for every provider that is reached over HTTP.

An attempt ends in a priced reply or a `ModelError`, however the server behaves, and tokens that
a failed one is known to have used are charged too.
"""

import codecs
import contextlib
import dataclasses
import functools
import os
import ssl
import time
from collections.abc import Iterable, Sequence
from typing import Generic, TypeVar

import httpcore2
import httpx2
import msgspec

from clined.agent.providers import OnDelta, Reply, Request, catalog, failures
from clined.agent.providers.sse import data_batches
from clined.core.errors import ModelError, TransientModelError
from clined.core.events.run import UsageCharged
from clined.core.messages import Json, Message, Text, ToolUse, Usage
from clined.core.spec import RunSpec

T = TypeVar("T")

_CONNECT_SECONDS = 15
# A model that thinks in private may send only keep-alives for longer than a dead line is borne.
_KEEP_ALIVE_PATIENCE = 6
_REHEARSED = (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", b"1\r\n.\r\n", b"0\r\n\r\n")

decode = msgspec.json.Decoder(Json).decode


class Builder:
    """Assembles a reply from a stream's events."""

    def take(self, line: bytes) -> bool:
        """Fold in one event, and say whether it was more than a keep-alive."""
        raise NotImplementedError

    def show(self, on_delta: OnDelta) -> None:
        """Pass on the text that has come since the last time."""
        raise NotImplementedError

    def usage(self) -> Usage:
        raise NotImplementedError

    def reply(self) -> Reply | None:
        """None if the stream has not reached its end."""
        raise NotImplementedError


class HttpProvider:
    builder: type[Builder]

    def __init__(self, spec: RunSpec, model: catalog.Model, url: httpx2.URL) -> None:
        self._spec = spec
        self._model = model
        self._url = url

    def send(self, request: Request) -> httpx2.Response:
        """The response, of whatever status, with its body still to be read."""
        raise NotImplementedError

    def plain_errors(self) -> contextlib.AbstractContextManager[None]:
        """Turns a library's own errors into those of httpx2, or into a `ModelError`."""
        return contextlib.nullcontext()

    def events(self, chunks: Iterable[bytes]) -> Iterable[list[bytes]]:
        return data_batches(chunks)

    def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        builder = self.builder()
        try:
            reply = self._attempt(request, builder, on_delta)
        except ModelError:
            if (spent := builder.usage()).input:
                spec = self._spec
                on_delta(UsageCharged(self._model.priced(spent), spec.provider, spec.model))
            raise
        said = any(
            isinstance(block, ToolUse) or (isinstance(block, Text) and block.text.strip())
            for block in reply.blocks
        )
        empty = not (said or reply.failure)
        return dataclasses.replace(
            reply, usage=self._model.priced(reply.usage), cut_short=reply.cut_short or empty
        )

    def _attempt(self, request: Request, builder: Builder, on_delta: OnDelta) -> Reply:
        host = self._url.netloc.decode()
        try:
            with self.plain_errors(), contextlib.closing(self.send(request)) as response:
                if not response.is_success:
                    status, headers = response.status_code, response.headers
                    raise failures.from_response(status, headers, response.read())
                self._read(response, builder, on_delta)
        except httpx2.ReadTimeout:
            silence = f"{self._spec.stall_timeout:g} s (--stall-timeout)"
            raise TransientModelError(f"{host} sent nothing for {silence}.") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise TransientModelError(f"Cannot connect to {host}: {error}.") from None
        except httpx2.LocalProtocolError:  # its text would quote the header
            raise ModelError("A header in providers.json is not valid: correct it.") from None
        except httpx2.RequestError as error:
            raise TransientModelError(f"Lost the connection to {host}: {error}.") from None
        if reply := builder.reply():
            return reply
        if (kind := response.headers.get("content-type", "")).startswith("text/html"):
            raise ModelError(f"{host} answered with {kind}, not a stream: check the base URL.")
        raise TransientModelError("The provider's stream ended before the reply did.")

    def _read(self, response: httpx2.Response, builder: Builder, on_delta: OnDelta) -> None:
        patience = self._spec.stall_timeout * _KEEP_ALIVE_PATIENCE
        heard = time.monotonic()
        for lines in self.events(response.iter_bytes()):
            try:
                progress = sum(map(builder.take, lines))
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                problem = f"The provider sent a malformed event ({error!r})."
                raise TransientModelError(problem) from None
            if progress:
                builder.show(on_delta)
                heard = time.monotonic()
            elif time.monotonic() - heard > patience:
                raise TransientModelError(f"The provider sent only keep-alives for {patience:g} s.")


class Encoded(Generic[T]):
    """What each message of the last request became, so that it is encoded only once."""

    def __init__(self) -> None:
        self._messages: list[Message] = []
        self.items: list[T] = []

    def align(self, messages: Sequence[Message]) -> Sequence[Message]:
        """Keep the items that still hold, and return the messages whose items must be added."""
        same = 0
        for old, new, _ in zip(self._messages, messages, self.items, strict=False):
            if old is not new:
                break
            same += 1
        self._messages = list(messages)
        del self.items[same:]
        return messages[same:]


def tool_input(text: str) -> Json:
    try:
        return decode(text) if text.strip() else {}
    except msgspec.DecodeError:
        return {"invalid_json": text}  # the tool rejects it, and the model is told


def client(spec: RunSpec) -> httpx2.Client:
    timeout = httpx2.Timeout(spec.stall_timeout, connect=_CONNECT_SECONDS)
    trusted = _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    return httpx2.Client(timeout=timeout, verify=trusted)


@functools.cache
def _certificates(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loaded in the fork server, and again only by a spoke whose environment names others."""
    return httpx2.create_ssl_context()


def rehearsal(spec: RunSpec) -> httpx2.Client:
    """Do ahead what every first call does, and return a client that reaches no network."""
    client(spec).close()
    codecs.lookup("idna")  # connecting encodes the host's name with it
    catalog.listed(spec).priced(Usage(1, 1))
    with httpcore2.ConnectionPool(network_backend=httpcore2.MockBackend([*_REHEARSED])) as pool:
        pool.request("POST", "http://rehearsal.invalid", content=b"{}")
    return httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200)))
