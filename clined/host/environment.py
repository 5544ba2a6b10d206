"""Environments. Nothing of one client's reaches the hub, or another client's run."""

import os
import pwd
from collections.abc import Mapping

from clined.core.providers import KEY_VARIABLES
from clined.core.spec import RunSpec, Secrets
from clined.host.paths import Paths

MARKER = "CLINED_SESSION"  # finds what a dead spoke left running

_LOGIN_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_FOR_THE_HUB = (
    *("HOME", "PATH", "TMPDIR", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"),
    *("PYTHONPATH", "LD_LIBRARY_PATH", "CLINE_HUB_PORT", "CLINE_LOG_LEVEL"),
)


def for_daemon(paths: Paths) -> dict[str, str]:
    """The little that the hub and the fork server need to find their code and their files."""
    kept = {name: os.environ[name] for name in _FOR_THE_HUB if name in os.environ}
    return kept | {"LANG": "C.UTF-8"} | paths.variables()


def marker(paths: Paths, session_id: str) -> str:
    return f"{paths.key}:{session_id}"


def for_run(spec: RunSpec, secrets: Secrets) -> dict[str, str]:
    """The client's environment without provider keys or, if that is gone, a login's."""
    environment = _login(spec) if secrets.environment is None else secrets.environment
    return {
        name: value
        for name, value in environment.items()
        if name not in KEY_VARIABLES and value != secrets.api_key and _legal(name, value)
    } | {"PWD": spec.cwd}


def _legal(name: str, value: str) -> bool:
    return bool(name) and "=" not in name and "\0" not in name + value


def _login(spec: RunSpec) -> dict[str, str]:
    basics = {"HOME": os.path.expanduser("~"), "PATH": spec.path or _LOGIN_PATH, "LANG": "C.UTF-8"}
    try:
        user = pwd.getpwuid(os.getuid())
    except KeyError:  # a container's user often has no entry
        return basics | spec.locale
    return (
        basics
        | {"USER": user.pw_name, "LOGNAME": user.pw_name, "SHELL": user.pw_shell}
        | spec.locale
    )


def as_text(value: str) -> str:
    """An argument or variable with bytes that are not UTF-8 replaced, so that JSON can carry it."""
    return os.fsencode(value).decode(errors="replace")


def of_client(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    return {as_text(name): as_text(value) for name, value in environment.items()}


def umask() -> int:
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1], 8) for line in status if line.startswith(b"Umask:"))
