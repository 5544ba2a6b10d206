"""Finding a hub, starting one, or doing without."""

import os
import socket
from collections.abc import Callable
from typing import Literal

from clined.core.errors import ClinedError, HubUnavailableError
from clined.host import discovery
from clined.host.logs import log
from clined.host.paths import Paths
from clined.sdk.transport import EmbeddedTransport, Transport, WebSocketTransport

Backend = Literal["auto", "hub", "remote", "local"]
Dial = Callable[[], Transport]

IDLE_EXIT_SECONDS = 600  # for a hub that nobody asked for by name
_ATTEMPTS = 5


def dial_hub(paths: Paths) -> Transport:
    """Connect to the running hub; never start one. Raises `ConnectionError` if there is none."""
    record = discovery.read_record(paths.record) or {}
    connected = socket.socket(socket.AF_UNIX)
    if connected.connect_ex(record.get("socketPath") or str(paths.hub_socket)) == 0:
        return WebSocketTransport("ws://localhost/hub", discovery.token(paths), connected)
    connected.close()
    if record and discovery.hub_is_locked(paths) and not os.path.exists(record["socketPath"]):
        return WebSocketTransport(record["url"], record["authToken"])  # /tmp was cleaned
    raise ConnectionError(f"no hub is running for {paths.data}")


def ensure_hub(paths: Paths) -> Transport:
    """Connect to the hub, starting one that exits when it has been idle a while if need be."""
    for _ in range(_ATTEMPTS):  # the hub that is found may be on its way out
        try:
            return dial_hub(paths)
        except ConnectionError:
            from clined.host.launch import start_hub

            start_hub(paths, idle_exit=IDLE_EXIT_SECONDS)
    return dial_hub(paths)


def embed_hub(paths: Paths) -> Transport:
    from clined.hub.embedded import embed
    from clined.spoke.threaded import ThreadLauncher

    log.write_to(paths.hub_log)
    return EmbeddedTransport(*embed(paths, ThreadLauncher(paths)))


def open_backend(
    paths: Paths, backend: Backend, *, start: bool, on_notice: Callable[[str], None]
) -> tuple[Transport, Dial | None]:
    """A transport, and how to get another if it is lost.

    `start` is for callers that run things; those that only look use a local hub if none is up.
    """
    if backend == "local" or (backend == "auto" and start and _in_ci()):
        return embed_hub(paths), None
    try:
        transport = ensure_hub(paths) if start else dial_hub(paths)
    except (ConnectionError, HubUnavailableError) as error:
        if backend == "auto":
            if start:
                on_notice(f"{error}; working in this process instead, so do not close it")
            return embed_hub(paths), None
        raise error if isinstance(error, ClinedError) else not_running(paths) from None
    return transport, lambda: dial_hub(paths)


def not_running(paths: Paths) -> HubUnavailableError:
    return HubUnavailableError(
        f"no hub is running for {paths.data}: start it with `clined hub start`"
    )


def _in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")
