"""Finds the programs that clined itself runs."""

import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

_SYSTEM = ("/usr/local/bin", "/usr/bin", "/bin")


def find_program(name: str, environment: Mapping[str, str], outside: Iterable[Path]) -> str | None:
    """The first on the PATH that an agent cannot have put there by writing in `outside`."""
    writable = list(outside)
    for folder in environment.get("PATH", os.defpath).split(":"):
        if os.path.isabs(folder) and (found := shutil.which(name, path=folder)):
            places = Path(folder).resolve(), Path(found).resolve()
            if folder in _SYSTEM or not any(p.is_relative_to(w) for p in places for w in writable):
                return found
    return None
