"""Asking the user's service manager, from any login: cron and `su` set no XDG_RUNTIME_DIR."""

import os
import subprocess
from pathlib import Path

from clined.core.errors import ServiceError
from clined.host.paths import Paths
from clined.host.systemd.service import UNIT

SOCKETS = ("clined.socket", "clined-tcp.socket")
SLICE = "clined-spokes.slice"
PACKAGED_UNITS = Path("/usr/lib/systemd/user")

_PATIENCE_SECONDS = 360  # longer than the unit's own TimeoutStartSec


def runtime() -> Path:
    return Path("/run/user", str(os.getuid()))


def reachable() -> bool:
    return (runtime() / "systemd" / "private").is_socket()


def own_units() -> Path:
    """Not under this shell's XDG_CONFIG_HOME, which the manager does not see."""
    return Path.home() / ".config" / "systemd" / "user"


def unit_file() -> Path | None:
    """The service's file; None if there is none, or it is masked."""
    for folder in (own_units(), Path("/etc/systemd/user"), PACKAGED_UNITS):
        if (file := folder / UNIT).exists():
            return file if file.is_file() else None
    return None


def is_for(paths: Paths) -> bool:
    """Whether these are the folders that the units name."""
    return paths.is_default and paths.home == Paths(environment={}).home


def serves(paths: Paths) -> bool:
    """Whether this data folder's hub is for systemd to start and stop."""
    return is_for(paths) and reachable() and unit_file() is not None


def systemctl(*arguments: str) -> str:
    return ask("systemctl", "--user", *arguments)


def show(unit: str, *properties: str) -> dict[str, str]:
    lines = systemctl("show", unit, f"--property={','.join(properties)}").splitlines()
    return {name: value for name, _, value in (line.partition("=") for line in lines)}


def start(verb: str = "start") -> None:
    """Start or restart the hub, and return once it is ready."""
    try:
        systemctl(verb, UNIT)
    except ServiceError as error:
        state = show(UNIT, "StatusText", "ExecMainStatus")
        cause = state["StatusText"] if state["ExecMainStatus"] in ("2", "3") else ""
        raise ServiceError(
            f"the hub did not start: {cause or f'{error}; see `journalctl --user -u clined`'}"
        ) from None


def stop() -> None:
    systemctl("stop", *SOCKETS, UNIT, SLICE)


def ask(*command: str) -> str:
    """Run one of systemd's programs, and return what it prints."""
    try:
        done = subprocess.run(
            [command[0], "--no-ask-password", *command[1:]],
            env=os.environ | {"XDG_RUNTIME_DIR": str(runtime()), "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_PATIENCE_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(f"cannot run {command[0]}: {error}") from None
    if done.returncode:
        complaint = done.stderr.strip().partition("\n")[0].rstrip(".")
        raise ServiceError(complaint or f"`{' '.join(command)}` failed")
    return done.stdout
