"""How long work tells of its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what is being done, how much is done, and of how much


def unwatched(stage: str, done: int, total: int) -> None:
    pass
