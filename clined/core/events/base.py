"""What all events share."""

from typing import ClassVar

from msgspec import Struct


class Event(Struct, frozen=True, omit_defaults=True):
    """A fact in the log, named in the past tense. Its tag is its `kind`.

    Stored events must decode forever: add fields with defaults, and never change a default or
    a meaning. Anything else takes a new kind or a migration.
    """

    barrier: ClassVar[bool] = False  # reaches the disk before anything depends on it
    transient: ClassVar[bool] = False  # for live display only; no fold reads it

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Record(Struct, frozen=True):
    """A committed event and its place in the log."""

    sequence: int
    stream: str
    time: int
    event: Event
    frame: int | None = None  # set if a spoke wrote it
