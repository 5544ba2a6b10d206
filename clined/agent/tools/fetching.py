"""Gets a page, in bounded time and memory.

The address that is judged is the one connected to, at every redirect, so a name cannot resolve
one way for the check and another for the request.
"""

import contextlib
import http.client
import ipaddress
import re
import socket
import ssl
import string
import threading
import time
import zlib
from html.parser import HTMLParser
from urllib.parse import SplitResult, quote, urljoin, urlsplit

from clined import __version__
from clined.agent.tools.files import encoding_of
from clined.core.errors import DeniedError, ToolError

MAX_BYTES = 2 << 20
MAX_CHARS = 40_000
MAX_REDIRECTS = 5
TIMEOUT_SECONDS = 30.0

_HEADERS = {"User-Agent": f"clined/{__version__}", "Accept-Encoding": "gzip", "Accept": "*/*"}
_TEXTUAL = re.compile(r"text/.*|application/(.*(json|xml|javascript|yaml|toml|x-sh))")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        if inner := ip.ipv4_mapped or ip.sixtofour or translated:
            return is_public(str(inner))
        if ip.is_site_local:
            return False
    return ip.is_global and not (ip.is_multicast or ip.is_reserved)


def fetch(url: str, *, private: bool) -> str:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        for _ in range(MAX_REDIRECTS + 1):
            reply, body = _get(urlsplit(url), private, deadline)
            if not (reply.status // 100 == 3 and (location := reply.getheader("Location"))):
                return _page(url, reply, body)
            url = urljoin(url, location)
    except (OSError, ValueError, LookupError, zlib.error, http.client.HTTPException) as error:
        late = time.monotonic() >= deadline
        cause = f"it took over {TIMEOUT_SECONDS:g} s" if late else error
        raise ToolError(f"{url} could not be fetched: {cause}") from None
    raise ToolError(f"{url} could not be fetched: there were over {MAX_REDIRECTS} redirects")


def _connect(host: str, port: int, private: bool, deadline: float) -> socket.socket:
    addresses = [str(a[4][0]) for a in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
    if not private and not all(map(is_public, addresses)):
        raise DeniedError(f"{host} is not a public address. The user can pass --fetch-private.")

    def dial(address: str, share: float) -> socket.socket:
        return socket.create_connection((address, port), (deadline - time.monotonic()) * share)

    for address in addresses[:-1]:
        with contextlib.suppress(OSError):
            return dial(address, 0.25)
    return dial(addresses[-1], 1)


def _get(
    url: SplitResult, private: bool, deadline: float
) -> tuple[http.client.HTTPResponse, bytes]:
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("only http and https URLs can be")
    port = url.port or (443 if url.scheme == "https" else 80)
    client = http.client.HTTPConnection(url.hostname, port)
    client.default_port = 443 if url.scheme == "https" else 80  # left out of the Host header
    client.sock = _connect(url.hostname, port, private, deadline)
    with contextlib.closing(client), client.sock.dup() as handle:
        # A socket's own timeout starts again with every byte.
        client.sock.settimeout(None)
        timer = threading.Timer(deadline - time.monotonic(), _hang_up, [handle])
        timer.start()
        try:
            if url.scheme == "https":
                context = ssl.create_default_context()
                client.sock = context.wrap_socket(client.sock, server_hostname=url.hostname)
            target = (url.path or "/") + (f"?{url.query}" if url.query else "")
            client.request("GET", quote(target, safe=string.punctuation), headers=_HEADERS)
            with client.getresponse() as reply:
                body = reply.read(MAX_BYTES)
        finally:
            timer.cancel()
    if time.monotonic() >= deadline or (reply.length and len(body) < MAX_BYTES):
        raise ValueError("the reply was cut off")
    if reply.getheader("Content-Encoding") == "gzip":
        body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, MAX_BYTES)
    return reply, body


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _page(url: str, reply: http.client.HTTPResponse, body: bytes) -> str:
    kind = reply.headers.get_content_type()
    if reply.status >= 300:
        raise ToolError(f"{url} answered {reply.status} {reply.reason}.")
    if not _TEXTUAL.fullmatch(kind):
        raise ToolError(f"{url} is {kind}, not text.")
    encoding = reply.headers.get_content_charset() or encoding_of(body) or "utf-8"
    text = body.decode(encoding, "replace")
    if "html" in kind:
        text = _Readable(url).of(text)
    cut = "\n[The rest is left out.]" if len(text) > MAX_CHARS or len(body) == MAX_BYTES else ""
    return f"{url} ({kind})\n\n{text[:MAX_CHARS]}{cut}"


class _Readable(HTMLParser):
    _UNSEEN = ("script", "style", "svg", "template")
    _BLOCK = re.compile("p|div|br|li|tr|h[1-6]|pre|title|section|article|blockquote|d[td]")

    def __init__(self, url: str) -> None:
        super().__init__()
        self._url = url
        self._parts: list[str] = []
        self._open = dict.fromkeys((*self._UNSEEN, "pre"), 0)
        self._link = ""

    def of(self, html: str) -> str:
        self.feed(html)
        self.close()
        lines = (line.rstrip() for line in "".join(self._parts).split("\n"))
        return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in self._open:
            self._open[tag] += 1
        if tag == "a" and (href := dict(attrs).get("href") or "#")[0] != "#":
            with contextlib.suppress(ValueError):
                self._link = f" <{urljoin(self._url, href)}>"
        self._parts.append("\n" if self._BLOCK.fullmatch(tag) else "\t" * (tag in ("td", "th")))

    def handle_endtag(self, tag: str) -> None:
        if self._open.get(tag):
            self._open[tag] -= 1
        if tag == "a":
            self._parts.append(self._link)
            self._link = ""
        elif self._BLOCK.fullmatch(tag):
            self._parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not any(self._open[tag] for tag in self._UNSEEN):
            self._parts.append(data if self._open["pre"] else re.sub(r"\s+", " ", data))
