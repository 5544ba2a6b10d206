"""Serves the dashboard's files, and signs browsers in.

The files are the same for everyone and hold nothing private. Secrets travel only in the
Authorization header: a cookie would also go to every other port of the host.
"""

import asyncio
import os
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path

from websockets.http11 import Response

from clined.core.messages import Json
from clined.host.sockets import users_connecting
from clined.hub.browsers import Browsers
from clined.hub.commands.dashboard import HOME
from clined.hub.web import Visit, bearer, refuse, respond, respond_json, route

_FOLDER = Path(__file__).parents[1] / "dashboard"
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
}


def _serve_file(path: str, name: str) -> None:
    @route("GET", path, need=None)
    async def send(visit: Visit) -> Response:
        file = _FOLDER / name
        body = await asyncio.to_thread(file.read_bytes)
        response = respond(body, f"{_TYPES[file.suffix]}; charset=utf-8")
        response.headers.update(_HEADERS)
        return response


def _serve_exchange(name: str, trade: Callable[[Browsers, str], Json | None]) -> None:
    @route("POST", HOME + name, need=None)
    async def exchange(visit: Visit) -> Response:
        if await _from_another_user(visit):
            return refuse(HTTPStatus.FORBIDDEN)
        reply = trade(visit.hub.service(Browsers), bearer(visit.request))
        return refuse(HTTPStatus.UNAUTHORIZED) if reply is None else respond_json(reply)


async def _from_another_user(visit: Visit) -> bool:
    """A link is on the browser's command line for a moment, where every user can read it."""
    match visit.connection.remote_address, visit.connection.local_address:
        case (_, int(from_port), *_), (_, int(to_port), *_):
            users = await asyncio.to_thread(users_connecting, from_port, to_port)
            return bool(users - {0, os.getuid()})
    return False  # the unix socket is the owner's alone


def _sign_in(browsers: Browsers, code: str) -> Json | None:
    return {"key": key} if (key := browsers.sign_in(code)) else None


def _ticket(browsers: Browsers, key: str) -> Json | None:
    return {"ticket": found[0], "cwd": found[1]} if (found := browsers.ticket(key)) else None


def _sign_out(browsers: Browsers, key: str) -> Json | None:
    return {} if browsers.sign_out(key) else None


@route("GET", "/", need=None)
@route("GET", HOME.rstrip("/"), need=None)
async def _go_home(visit: Visit) -> Response:
    response = respond(b"", "text/plain", HTTPStatus.FOUND)
    response.headers["Location"] = HOME
    return response


_serve_exchange("sign-in", _sign_in)
_serve_exchange("ticket", _ticket)
_serve_exchange("sign-out", _sign_out)
_serve_file(HOME, "index.html")
for _name in os.listdir(_FOLDER):  # so no path from a request ever reaches the disk
    if _name.endswith(tuple(_TYPES)):
        _serve_file(HOME + _name, _name)
