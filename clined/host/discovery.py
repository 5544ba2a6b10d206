"""How a hub is found: its lock, its token and its record."""

import fcntl
import os
from pathlib import Path

import msgspec

from clined.core.errors import HubRunningError
from clined.core.messages import Json
from clined.host.paths import Paths
from clined.store.files import open_private, write_private

DEFAULT_PORT = 25463


def lock_hub(paths: Paths) -> int:
    """Become this data folder's one hub, for as long as the returned descriptor is open."""
    lock = open_private(paths.hub_lock)
    try:
        # Unlike flock, this kind of lock can be tested without being taken.
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(lock)
        raise HubRunningError(f"a hub is already running for {paths.data}") from None
    return lock


def hub_is_locked(paths: Paths) -> bool:
    """Whether a hub is starting, running or stopping. Never call it from the hub."""
    try:
        with paths.hub_lock.open("rb") as lock:
            os.lockf(lock.fileno(), os.F_TEST, 0)
    except FileNotFoundError:
        return False
    except (BlockingIOError, PermissionError):
        return True
    return False


def keep_file(paths: Paths) -> Path:
    """While it exists the hub was asked for by name, and does not exit for being idle."""
    return paths.hub_lock.with_suffix(".keep")


def token(paths: Paths) -> str:
    """The owner's token. It outlives the hub, as clients with a fixed endpoint never re-read it."""
    try:
        return paths.token.read_text().strip()
    except FileNotFoundError:
        draft = paths.token.with_suffix(f".{os.urandom(4).hex()}.tmp")
        write_private(draft, os.urandom(32).hex().encode(), durable=True)
        try:
            os.link(draft, paths.token)
        except FileExistsError:
            pass  # the first one made is the token
        finally:
            draft.unlink()
        return token(paths)


def read_record(path: Path) -> Json | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Json)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def publish(path: Path, record: Json) -> None:
    write_private(path, msgspec.json.format(msgspec.json.encode(record)))


def withdraw(path: Path, hub_id: str) -> None:
    if (read_record(path) or {}).get("hubId") == hub_id:
        path.unlink(missing_ok=True)
