"""The three ways to reach an MCP server, and what each can tell about a failure."""

import collections
import contextlib
import os
import threading
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, TextIO

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from clined.host.confinement import Confinement
from clined.host.mcp_settings import Server

MAX_EVENT_BYTES = 32 << 20  # the SDK's own limit is too low for a screenshot
_LAST_LINES = 3
_DRAIN_SECONDS = 1.0  # spent only if the server, or a child of it, still has its stderr open


class Transport:
    def __init__(self, server: Server, cwd: str, environment: Mapping[str, str]) -> None:
        self.status = 0  # of the last HTTP request
        self._server, self._cwd, self._environment = server, cwd, environment
        self._stderr: collections.deque[str] = collections.deque(maxlen=_LAST_LINES)
        self._listener: threading.Thread | None = None
        self._confinement: Confinement | None = None

    @property
    def last_words(self) -> str:
        if self._listener:
            self._listener.join(_DRAIN_SECONDS)
        cause = self._confinement and self._confinement.explain(0)
        return cause or " ".join(list(self._stderr))

    @contextlib.asynccontextmanager
    async def open(self, kind: str) -> AsyncIterator[Any]:
        server, self._kind, self.status = self._server, kind, 0
        async with contextlib.AsyncExitStack() as stack:
            if kind == "stdio":
                self._confinement = stack.enter_context(Confinement())
                program, *arguments = self._confinement.wrap(
                    [os.path.expanduser(server.command), *server.args]
                )
                parameters = StdioServerParameters(
                    command=program,
                    args=arguments,
                    env={**self._environment, **server.env},
                    cwd=os.path.join(self._cwd, os.path.expanduser(server.cwd or "")),
                )
                with self._listen() as stderr:
                    streams = await stack.enter_async_context(stdio_client(parameters, stderr))
            elif kind == "sse":
                streams = await stack.enter_async_context(
                    sse_client(
                        server.url,
                        httpx_client_factory=self._http,
                        max_sse_event_size=MAX_EVENT_BYTES,
                    )
                )
            else:
                http = await stack.enter_async_context(self._http())
                streams = await stack.enter_async_context(
                    streamable_http_client(
                        server.url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES
                    )
                )
            yield streams

    def _http(
        self, headers: Any = None, timeout: Any = None, auth: Any = None
    ) -> httpx2.AsyncClient:
        async def note(response: httpx2.Response) -> None:
            # Streamable HTTP also tries a GET, which a server is free to refuse.
            if response.request.method == "POST" or self._kind == "sse":
                self.status = response.status_code

        return httpx2.AsyncClient(
            headers=self._server.headers,
            # An event stream is silent for as long as the agent has no call to make.
            timeout=httpx2.Timeout(self._server.timeout, read=None),
            event_hooks={"response": [note]},
        )

    @contextlib.contextmanager
    def _listen(self) -> Iterator[TextIO]:
        """A stream for the server's stderr, of which the last lines are kept."""
        reader, writer = os.pipe()

        def keep() -> None:
            with open(reader, errors="replace") as lines:
                while line := lines.readline(1000):
                    self._stderr.extend(filter(None, [line.strip()]))

        self._listener = threading.Thread(target=keep, daemon=True)
        self._listener.start()
        with open(writer, "w") as stream:
            yield stream
