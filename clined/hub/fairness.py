"""A queue in which no backlog starves anyone else."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import TypeAlias

_Branches: TypeAlias = OrderedDict[str, "_Branches"]


class FairQueue:
    """Groups take turns, and so do the subgroups of each. Within one, the oldest goes first."""

    def __init__(self) -> None:
        self._root: _Branches = OrderedDict()
        self._paths: dict[str, tuple[str, ...]] = {}

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, name: str) -> bool:
        return name in self._paths

    def add(self, name: str, *groups: str) -> None:
        """Every call gives as many `groups`, the outermost first."""
        if name not in self._paths:
            self._paths[name] = (*groups, name)
            branches = self._root
            for step in self._paths[name]:
                branches = branches.setdefault(step, OrderedDict())

    def take(self) -> str:
        branches = self._root
        while branches:
            branches.move_to_end(name := next(iter(branches)))
            branches = branches[name]
        self.discard(name)
        return name

    def discard(self, name: str) -> None:
        for branches, step in reversed(list(self._descend(self._paths.pop(name, ())))):
            if not branches[step]:
                del branches[step]

    def _descend(self, path: tuple[str, ...]) -> Iterator[tuple[_Branches, str]]:
        branches = self._root
        for step in path:
            yield branches, step
            branches = branches[step]
