"""Lingering, without which systemd ends all of a user's services soon after the last logout."""

import os
import pwd
from pathlib import Path

from clined.core.errors import ServiceError
from clined.host.systemd import manager
from clined.host.systemd.service import UNIT


def _user() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def is_on() -> bool:
    return Path("/var/lib/systemd/linger", _user()).exists()


def cure() -> str:
    return f"run `sudo loginctl enable-linger {_user()}`"


def turn_on() -> None:
    try:
        manager.ask("loginctl", "enable-linger", _user())
    except ServiceError as error:
        raise ServiceError(f"runs will stop when you log out ({error}): {cure()}") from None


def starts_at_boot() -> bool:
    folders = (manager.own_units(), Path("/etc/systemd/user"))
    return any((folder / "default.target.wants" / UNIT).is_symlink() for folder in folders)
