"""The hub's front door: HTTP routes, and the WebSocket behind them.

Every connection needs a token, whatever its Origin. A page from another site is refused even
with one.
"""

import logging
import os
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import parse_qs, urlsplit

import msgspec
from websockets.asyncio.server import Server, ServerConnection, serve
from websockets.datastructures import Headers
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.typing import Subprotocol

from clined import __version__
from clined.core.ids import iso
from clined.core.messages import Json
from clined.hub.access import OWNER, Identity, Need
from clined.hub.commands.admin import status_of
from clined.hub.hub import Hub
from clined.hub.peer import Peer
from clined.protocol import frames

PATH = "/hub"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_VERSIONS = ("protocolVersion", "minClientProtocolVersion", "maxClientProtocolVersion")
_PUBLIC = (*_VERSIONS, "coreVersion", "hubId", "host", "port", "url", "pid", "startedAt")


@dataclass(frozen=True)
class Visit:
    hub: Hub
    record: Json  # the discovery record
    connection: ServerConnection
    request: Request
    query: dict[str, list[str]]
    identity: Identity | None


Route = Callable[[Visit], Awaitable[Response]]
ROUTES: dict[tuple[str, str], tuple[Route, Need | None]] = {}


def route(method: str, path: str, *, need: Need | None) -> Callable[[Route], Route]:
    """With a `need`, the route takes a bearer token."""

    def register(handler: Route) -> Route:
        ROUTES[method, path] = handler, need
        return handler

    return register


def public_record(hub: Hub, scheme: str, host: str, port: int) -> Json:
    """It names no build, and a version that is not a number, so no stock client retires the hub."""
    return {
        "hubId": hub.id,
        **dict.fromkeys(_VERSIONS, frames.VERSION),
        "coreVersion": f"clined-{__version__}",
        "host": host,
        "port": port,
        "url": f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}{PATH}",
        "pid": os.getpid(),
        **dict.fromkeys(("startedAt", "updatedAt"), iso(hub.started)),
    }


def respond(body: bytes, content_type: str, status: HTTPStatus = HTTPStatus.OK) -> Response:
    headers = Headers({"Content-Type": content_type, "Content-Length": str(len(body))})
    headers.update(
        {"Connection": "close", "Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    )
    return Response(status.value, status.phrase, headers, body)


def respond_json(document: Json, status: HTTPStatus = HTTPStatus.OK) -> Response:
    return respond(msgspec.json.encode(document), "application/json", status)


def bearer(request: Request) -> str:
    scheme, _, token = "".join(request.headers.get_all("Authorization")).partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def refuse(status: HTTPStatus) -> Response:
    return respond_json({"ok": False, "error": status.phrase}, status)


@route("GET", "/health", need=None)
@route("GET", "/version", need=None)
async def _health(visit: Visit) -> Response:
    public = {name: visit.record[name] for name in _PUBLIC}
    return respond_json({"ok": True, **public, "draining": visit.hub.draining})


@route("GET", "/status", need="read")
async def _status(visit: Visit) -> Response:
    shown = (
        visit.record if visit.identity is OWNER else {name: visit.record[name] for name in _PUBLIC}
    )
    return respond_json(shown)


@route("POST", "/drain", need="admin")
async def _drain(visit: Visit) -> Response:
    visit.hub.drain("off" not in visit.query, "".join(visit.query.get("reason", ())) or None)
    return respond_json(status_of(visit.hub))


@route("POST", "/shutdown", need="admin")
async def _shutdown(visit: Visit) -> Response:
    visit.hub.loop.call_soon(visit.hub.request_stop, "pause")
    return respond_json({"ok": True}, HTTPStatus.ACCEPTED)


class _WebSocket:
    def __init__(self, connection: ServerConnection) -> None:
        self._connection = connection

    async def receive(self) -> bytes:
        try:
            return await self._connection.recv(decode=False)
        except ConnectionClosed:
            raise ConnectionError from None

    async def send(self, frame: bytes) -> None:
        try:
            await self._connection.send(frame, text=True)
        except ConnectionClosed:
            raise ConnectionError from None

    async def close(self) -> None:
        await self._connection.close(1001)


class Web:
    def __init__(self, hub: Hub, record: Json) -> None:
        self._hub = hub
        self._record = record
        self._servers: list[Server] = []

    async def listen(self, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
        quiet = logging.Logger("websockets", logging.CRITICAL)  # bad handshakes are not news
        # Not `unix_serve`, which from Python 3.13 on would unlink systemd's socket when it closes.
        server = await serve(
            self._serve,
            sock=listener,
            ssl=tls,
            process_request=self._screen,
            select_subprotocol=lambda connection, offered: _offered_token(offered),
            compression=None,
            max_size=frames.MAX_FRAME_BYTES,
            ping_interval=30,
            ping_timeout=60,
            close_timeout=1,
            server_header=None,
            logger=quiet,
            backlog=socket.SOMAXCONN,
        )
        self._servers.append(server)

    def stop_listening(self) -> None:
        for server in self._servers:
            server.close(close_connections=False)

    async def _screen(self, connection: ServerConnection, request: Request) -> Response | None:
        access, target = self._hub.access, urlsplit(request.path)
        if _is_foreign(request.headers):
            return refuse(HTTPStatus.FORBIDDEN)
        if target.path == PATH:
            offered = ",".join(request.headers.get_all("Sec-WebSocket-Protocol")).replace(" ", "")
            return (
                None
                if self._identify(_offered_token(offered.split(",")))
                else refuse(HTTPStatus.UNAUTHORIZED)
            )
        handler, need = ROUTES.get((request.method, target.path), (None, None))
        if handler is None:
            return refuse(HTTPStatus.NOT_FOUND)
        identity = access.identify(bearer(request))
        if need and identity is None:
            return refuse(HTTPStatus.UNAUTHORIZED)
        if need and identity and not identity.may(need):
            return refuse(HTTPStatus.FORBIDDEN)
        if identity and need not in (None, "read"):
            access.audit(identity, f"{request.method} {target.path}", None, None)
        query = parse_qs(target.query, keep_blank_values=True)
        return await handler(Visit(self._hub, self._record, connection, request, query, identity))

    def _identify(self, subprotocol: str | None) -> Identity | None:
        return self._hub.access.identify((subprotocol or "").removeprefix(frames.AUTH_PREFIX))

    async def _serve(self, connection: ServerConnection) -> None:
        if identity := self._identify(connection.subprotocol):
            await Peer(self._hub, _WebSocket(connection), identity).serve()


def _offered_token(offered: Sequence[str]) -> Subprotocol | None:
    return next(
        (Subprotocol(name) for name in offered if name.startswith(frames.AUTH_PREFIX)), None
    )


def _is_foreign(headers: Headers) -> bool:
    """Whether a browser sends this on behalf of some other site."""
    for origin in map(urlsplit, headers.get_all("Origin")):
        own = origin.hostname in _LOOPBACK or origin.netloc in headers.get_all("Host")
        if origin.scheme in ("http", "https") and not own:
            return True
    return False
