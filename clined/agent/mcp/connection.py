"""One connection to an MCP server, on a thread of its own. A call is never sent twice.

Importing this module imports the MCP SDK, which is slow.
"""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future, wait
from typing import Any

import anyio
import mcp_types as types
from mcp import Client, MCPError
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError, SessionNotFoundError

from clined import __version__
from clined.agent.mcp.transports import Transport
from clined.core.errors import ToolError
from clined.core.messages import Json
from clined.host.mcp_settings import Server

MAX_PAGES = 100
_TICK_SECONDS = 0.05
_NO_HANDSHAKE = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)

# The SDK logs addresses and messages, which may hold secrets.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("mcp").propagate = False


class Connection:
    _scope: anyio.CancelScope

    def __init__(self, server: Server, cwd: str, environment: Mapping[str, str]) -> None:
        """Returns at once. `started` is done when there are `tools`, or a `problem`."""
        self.server = server
        self.tools: list[types.Tool] = []
        self.problem: str | None = None
        self.started: Future[None] = Future()
        self._transport = Transport(server, cwd, environment)
        self._loop = asyncio.new_event_loop()
        self._stale = asyncio.Event()
        self._task = self._loop.create_task(self._live())
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def call(self, name: str, arguments: Json, check: Callable[[], object]) -> types.CallToolResult:
        """`check` is called while the server works, and may raise to cancel the call."""
        await_done(self.started, check)
        if self.problem:
            raise ToolError(f"The MCP server is not available: {self.problem}")
        future = asyncio.run_coroutine_threadsafe(self._call(name, arguments), self._loop)
        try:
            await_done(future, lambda: check() and not self._task.done())
            return future.result(0)
        except (ConnectionClosedError, SessionNotFoundError, CancelledError, TimeoutError):
            self.close()
            raise ToolError(
                f"The connection to the MCP server was lost, so the outcome of this call is "
                f"unknown. The next call connects again. {self._transport.last_words}".strip()
            ) from None
        except RequestTimeoutError:
            raise ToolError(
                f"The MCP server did not answer in {self.server.timeout:g} s, "
                "so the outcome of this call is unknown."
            ) from None
        except MCPError as error:
            raise ToolError(self._explain(error)) from None
        finally:
            future.cancel()

    def close(self) -> None:
        self.problem = self.problem or "it was closed"
        with contextlib.suppress(RuntimeError):  # its loop has ended already
            self._loop.call_soon_threadsafe(lambda: self._scope.cancel())

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    async def _call(self, name: str, arguments: Json) -> types.CallToolResult:
        return await self._client.call_tool(name, arguments)

    def _work(self) -> None:
        with contextlib.closing(self._loop):
            self._loop.run_until_complete(self._task)

    async def _live(self) -> None:
        try:
            with anyio.CancelScope() as self._scope:
                await self._serve()
        except Exception as error:
            self.problem = self.problem or self._explain(error)
        finally:
            self._settle()

    def _settle(self) -> None:
        if not self.started.done():
            self.started.set_result(None)

    async def _serve(self) -> None:
        timer = self._loop.call_later(self.server.timeout, self._give_up)
        async with contextlib.AsyncExitStack() as stack:
            self._client = await self._connect(stack)
            self.tools = await self._list()
            timer.cancel()
            self._settle()
            while await self._stale.wait():
                self._stale.clear()
                self.tools = await self._list()

    def _give_up(self) -> None:
        self.problem = (
            f"it did not start in {self.server.timeout:g} s. {self._transport.last_words}"
        )
        self._settle()
        self._scope.cancel()

    async def _connect(self, stack: contextlib.AsyncExitStack) -> Client:
        if self.server.type:
            return await self._greet(stack, self.server.type)
        try:
            return await self._greet(stack, "streamableHttp")
        except Exception:
            if self._transport.status not in (
                400,
                404,
                405,
            ):  # which is how an SSE server answers a POST
                raise
        return await self._greet(stack, "sse")

    async def _greet(self, stack: contextlib.AsyncExitStack, transport: str) -> Client:
        # The SDK would first probe for the newest protocol, and older servers crash or stall on
        # a request that they do not know. So the handshake that they do know comes first.
        try:
            return await stack.enter_async_context(self._new_client(transport, "legacy"))
        except Exception as error:
            if getattr(_first(error), "code", None) not in _NO_HANDSHAKE:
                raise
        return await stack.enter_async_context(self._new_client(transport, "auto"))

    def _new_client(self, transport: str, mode: str) -> Client:
        return Client(
            self._transport.open(transport),
            mode=mode,
            read_timeout_seconds=self.server.timeout,
            client_info=types.Implementation(name="clined", version=__version__),
            message_handler=self._on_message,
            validate_tool_results=False,  # a call that has had its effect must not look failed
            cache=None,
        )

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._stale.set()

    async def _list(self) -> list[types.Tool]:
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(MAX_PAGES if self._client.server_capabilities.tools else 0):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if not (cursor := page.next_cursor):
                break
        if cursor:
            raise ToolError(f"its list of tools has over {MAX_PAGES} pages")
        return list(tools.values())

    def _explain(self, error: BaseException) -> str:
        error = _first(error)
        if self._transport.status >= 400:
            hint = (
                ": check its `headers`" if self._transport.status in (401, 403) else f" ({error})"
            )
            return f"it answered with HTTP status {self._transport.status}{hint}".partition("\n")[0]
        if isinstance(error, ConnectionClosedError) and self.server.type == "stdio":
            return f"it exited. {self._transport.last_words}".strip()
        return str(error).partition("\n")[0] or type(error).__name__


def await_done(future: Future[Any], go_on: Callable[[], object]) -> None:
    while not wait([future], _TICK_SECONDS).done and go_on():
        pass


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
