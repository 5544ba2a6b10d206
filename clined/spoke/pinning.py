"""Keeps a spoke on one version of the agent, even if the package is upgraded under it.

Some modules are imported only when a run first needs them, because their libraries are large.
By then their files may be another version's, so their code is read ahead and run later.
"""

import contextlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType


class _ReadAhead(SourceFileLoader):
    def __init__(self, name: str, path: str) -> None:
        super().__init__(name, path)
        self._code = super().get_code(name)

    def get_code(self, fullname: str | None) -> CodeType | None:
        return self._code


class _Finder:
    def __init__(self, loaders: dict[str, _ReadAhead]) -> None:
        self._loaders = loaders

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        loader = self._loaders.get(name)
        return spec_from_file_location(name, loader.path, loader=loader) if loader else None


def pin(package: ModuleType) -> None:
    """Make later imports from `package` give its modules as they are now."""
    root = Path(package.__path__[0])
    loaders = {}
    for file in root.rglob("*.py"):
        parts = file.relative_to(root).with_suffix("").parts
        name = ".".join([package.__name__, *parts]).removesuffix(".__init__")
        if name not in sys.modules:
            with contextlib.suppress(OSError, SyntaxError):  # the run that needs it reports this
                loaders[name] = _ReadAhead(name, str(file))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _Finder(loaders))
