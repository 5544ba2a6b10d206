"""Reaching a hub by its address. A token never crosses a network in the clear."""

import os
from urllib.parse import urlsplit

from clined.core.errors import HubUnavailableError, UsageError
from clined.host.addresses import is_loopback
from clined.sdk.backends import Dial
from clined.sdk.transport import Transport, WebSocketTransport

ADDRESS_VARIABLE = "CLINE_HUB_ADDRESS"
TOKEN_VARIABLE = "CLINE_HUB_TOKEN"

_SCHEMES = {"ws": "ws", "wss": "wss", "http": "ws", "https": "wss"}


def endpoint(address: str) -> str:
    """The WebSocket URL that `address` stands for. A bare host and port may leave out the rest."""
    address = address.strip()
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, _ = parts.hostname, parts.port
    except ValueError:
        host = None
    if not host or (parts.scheme and parts.scheme not in _SCHEMES):
        raise UsageError("a hub's address looks like wss://host:25464 or ws://127.0.0.1:25463")
    if "@" in parts.netloc or parts.query:
        raise UsageError(f"a hub's address holds no token: put that in {TOKEN_VARIABLE}")
    scheme = _SCHEMES.get(parts.scheme) or ("ws" if is_loopback(host) else "wss")
    if scheme == "ws" and not is_loopback(host):
        raise UsageError(f"{host} is beyond loopback: use wss://, or an SSH tunnel")
    return f"{scheme}://{parts.netloc}{parts.path.rstrip('/') or '/hub'}"


def open_remote(address: str | None, token: str | None = None) -> tuple[Transport, Dial | None]:
    """A transport, and how to get another. What is not given comes from the environment."""
    if not (address := address or os.environ.get(ADDRESS_VARIABLE)):
        raise UsageError(f"a remote hub needs an address: pass --remote, or set {ADDRESS_VARIABLE}")
    url = endpoint(address)
    secret = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
    if not (secret.isascii() and secret.isalnum()):
        raise UsageError(
            f"set {TOKEN_VARIABLE} to a token from `clined hub token create` on the hub's machine"
        )

    def dial() -> Transport:
        return WebSocketTransport(url, secret, remote=True)

    try:
        return dial(), dial
    except ConnectionError as error:
        raise HubUnavailableError(f"cannot reach a hub at {url}: {error}") from None
