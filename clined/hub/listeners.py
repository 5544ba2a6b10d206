"""The hub's sockets, and its claim to the port on which stock Cline clients look for it."""

import contextlib
import os
import socket
from dataclasses import dataclass

import apsw

from clined.core.errors import ConfigError
from clined.host.discovery import DEFAULT_PORT
from clined.host.paths import Paths
from clined.host.systemd import manager
from clined.host.systemd.service import passed_sockets
from clined.store.database import connect
from clined.store.files import write_private

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Listeners:
    unix: socket.socket
    tcp: socket.socket
    stock_lock: apsw.Connection | None  # held if this is the machine's hub


def open_listeners(paths: Paths) -> Listeners:
    """Use the sockets that systemd passed, and make the others.

    If the usual port or stock Cline's lock is taken, listen on a free port and hold neither.
    """
    passed = passed_sockets()
    unix = passed.get("unix") or _listen_in(paths)
    port, lock = wanted_port(), _lock_out_stock(paths)
    if "tcp" in passed:
        return Listeners(unix, passed["tcp"], lock)
    if lock:
        try:
            tcp = socket.create_server((HOST, port)) if port else _listen_freely(paths)
            return Listeners(unix, tcp, lock)
        except OSError:
            lock.close()
    return Listeners(unix, _listen_freely(paths), None)


def _listen_freely(paths: Paths) -> socket.socket:
    """On the last free port if it still is: a browser and a tunnel cannot read the record."""
    last = paths.hub_lock.with_suffix(".port")
    with contextlib.suppress(OSError, ValueError, OverflowError):
        return socket.create_server((HOST, int(last.read_text())))
    listener = socket.create_server((HOST, 0))
    with contextlib.suppress(OSError):  # a hub starts on a full disk too
        write_private(last, b"%d" % listener.getsockname()[1])
    return listener


def _listen_in(paths: Paths) -> socket.socket:
    """Where the usual name is the socket unit's, taking it would cut that unit off for good."""
    path = paths.runtime / "own.sock" if manager.serves(paths) else paths.hub_socket
    path.unlink(missing_ok=True)
    listener = socket.create_server(str(path), family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    path.chmod(0o600)
    return listener


def wanted_port() -> int:
    text = os.environ.get("CLINE_HUB_PORT") or str(DEFAULT_PORT)
    if not text.isdecimal() or int(text) > 65535:
        raise ConfigError(f"CLINE_HUB_PORT is {text!r}: set it to a port number")
    return int(text)


def _lock_out_stock(paths: Paths) -> apsw.Connection | None:
    """A stock hub holds an exclusive transaction on this empty database for life."""
    lock = connect(paths.stock_record.with_name("production.json.instance.lock"))
    lock.set_busy_timeout(0)
    try:
        lock.execute("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE").fetchall()
    except apsw.Error:
        lock.close()
        return None
    return lock
