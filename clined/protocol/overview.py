"""What an interactive client shows of a session, beside its events."""

from clined.core.messages import Usage
from clined.core.spec import RunSpec
from clined.protocol.frames import Payload


class Overview(Payload):
    spec: RunSpec  # of the client's next run
    running: RunSpec | None = None
    started: int = 0  # when the open run did
    usage: Usage = Usage()  # with that of its children
    waiting: tuple[str, ...] = ()  # the start of each prompt in the queue

    @property
    def busy(self) -> bool:
        return self.running is not None or bool(self.waiting)
