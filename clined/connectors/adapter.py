"""What the bridge needs of a chat service.

A thread's name is `CHAT` or `CHAT:PART`. Rate limits are kept for each chat.
"""

import re
import time
from collections.abc import Callable
from typing import ClassVar, Literal, Protocol, TypeVar

from msgspec import Struct

from clined.core.errors import ChatUnavailableError

T = TypeVar("T")
Report = Callable[[str], None]

_LONGEST_PAUSE = 60


class Incoming(Struct, frozen=True):
    """A person's message, or their press of a button."""

    key: str  # the same each time that the service delivers it
    thread: str
    user: str
    text: str  # of a press, the button's value
    kind: Literal["text", "press", "file"] = "text"
    addressed: bool = True  # if not, it counts only in a thread that the bot is part of


class Post(Struct, frozen=True):
    """Text to be shown as it is: never as markup, a mention or a link's preview."""

    text: str
    verbatim: bool = False  # in a fixed-width font
    buttons: tuple[tuple[str, str], ...] = ()  # labels and values


class Inbox(Protocol):
    def take(self, incoming: Incoming) -> bool:
        """Whether its sender is allowed. Once this returns, the service may forget it."""

    def recent_threads(self) -> list[str]: ...

    def mark(self, name: str) -> str | None: ...

    def set_mark(self, name: str, value: str) -> None: ...


class Adapter(Protocol):
    """Its calls raise `ChatUnavailableError` if they may work later, `ChatError` if they never
    will, and `ConfigError` if the token is refused."""

    name: ClassVar[str]
    threads: ClassVar[re.Pattern[str]]
    max_length: ClassVar[int]  # of a post, in UTF-16 code units
    prefix: ClassVar[str]  # of a command, as people best type it

    def identify(self) -> tuple[str, str]:
        """The bot's id and its name."""

    def listen(self, inbox: Inbox) -> None:
        """Hand over all that arrives, for ever."""

    def send(self, thread: str, post: Post) -> str:
        """Returns the message's id."""

    def replace(self, thread: str, message: str, post: Post) -> None: ...

    def pauses(self, chat: str) -> tuple[float, float]:
        """Seconds from a post to the next: in that chat, and in any."""


def chat_of(thread: str) -> str:
    return thread.partition(":")[0]


def pause_after(error: ChatUnavailableError, failures: int) -> float:
    return error.retry_after or min(2.0 ** min(failures - 1, 16), _LONGEST_PAUSE)


def patiently(action: Callable[[], T], report: Report) -> T:
    """Call `action` until the service is there to answer it."""
    failures = 0
    while True:
        try:
            return action()
        except ChatUnavailableError as error:
            failures += 1
            report(f"{error}; trying again in {(pause := pause_after(error, failures)):g} s")
            time.sleep(pause)
