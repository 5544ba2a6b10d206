"""Events about the log itself."""

from typing import ClassVar

from clined.core.events.base import Event

STREAM = "hub:log"


class LogRestored(Event, frozen=True, tag="log.restored"):
    """What happened between `kept` and this event is unknown, so nothing due then is made up."""

    barrier: ClassVar[bool] = True
    kept: int  # the last sequence taken from the backup
