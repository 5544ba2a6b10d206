"""The unit files, and copies of them that run this very installation."""

import os
import sys
from pathlib import Path

import clined
from clined.core.errors import ConfigError
from clined.host.systemd import manager

_PACKAGED_PREFIX = "/usr/lib/clined"
_PACKAGED_COMMAND = "/usr/bin/clined"
_HEADER = "# Written by `clined service install`. Make changes with `systemctl --user edit`.\n"


def originals() -> list[Path]:
    """They lie inside a wheel's package, and beside a checkout's."""
    package = Path(clined.__file__).parent
    folder = package / "units" if (package / "units").is_dir() else package.parent / "systemd"
    return sorted(folder.glob("clined*"))


def is_packaged() -> bool:
    """Whether this is the Debian package, whose units are in place already."""
    return sys.prefix == _PACKAGED_PREFIX


def render(original: str, python: str) -> str:
    if not python.isprintable() or set(python) & set("\"'\\$"):
        raise ConfigError(f"systemd cannot run {python!r}: install clined under a plainer path")
    command = f'"{python.replace("%", "%%")}" -P -m clined'
    return _HEADER + original.replace(_PACKAGED_COMMAND, command)


def copies(folder: Path) -> list[Path]:
    """The files that `write` has made there, in any version."""
    files = (file for file in sorted(folder.glob("clined*")) if file.is_file())
    return [file for file in files if file.read_bytes().startswith(_HEADER.encode())]


def write(folder: Path) -> list[Path]:
    """Replace earlier copies. If any name is taken by something else, nothing is changed."""
    texts = {folder / unit.name: render(unit.read_text(), sys.executable) for unit in originals()}
    earlier = copies(folder)
    for file in texts:
        if os.path.lexists(file) and file not in earlier:
            raise ConfigError(f"{file} was not written by clined: move it away first")
    folder.mkdir(parents=True, exist_ok=True)
    for file, text in texts.items():
        file.write_text(text)
    for file in set(earlier) - texts.keys():
        file.unlink()
    return list(texts)


def remove(folder: Path) -> list[Path]:
    for file in (removed := copies(folder)):
        file.unlink()
    return removed


def enabled() -> list[str]:
    """The names of clined's units that this user has enabled, instances of templates too."""
    return sorted({link.name for link in manager.own_units().glob("*.wants/clined*")})
