"""Writes the fixture of the current log format: `python -m tests.store.formats.make`.

Run it once for each new format, and never change the file that it made.
"""

import contextlib
import tempfile
from pathlib import Path

from clined.core.events import run as ev
from clined.core.events import session as sessions
from clined.core.messages import Image, Message, Text, Thinking, ToolUse, Usage
from clined.store.backup import back_up
from clined.store.log import Log
from clined.store.migrations import FORMAT_VERSION
from clined.store.progress import unwatched
from tests.store.making import conversation, opening, reply, write

TIME = 1_790_000_100_000


def main():
    target = Path(__file__).with_name(f"{FORMAT_VERSION}.db")
    assert not target.exists(), f"{target} must not change"
    use, spent = ToolUse("call", "editor", {"path": "notes"}), Usage(5, 5, cost=2)
    earlier = Message("user", (Image("image/png", "AAAA"), Text("from elsewhere")))
    created, *started = opening("edit the notes")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "events.db")
        write(
            path,
            TIME,
            done=[
                *conversation("count the files", "There are 3.", "ls | wc -l", "3", cost=0.5),
                sessions.SessionUpdated({"title": "Counting"}),
            ],
            waiting=[
                created,
                sessions.MessageAdded(earlier),
                *started,
                ev.TurnStarted(1),
                reply(Thinking("hm", "signature"), use),
                ev.ApprovalRequested("approval", use.id, use.name, use.input, 1),
                ev.RunWaited(0),
            ],
            erased=[
                *conversation(),
                sessions.SessionErased(
                    spent, "nightly", (sessions.Charge(TIME, "script", "small", "/old", spent),)
                ),
            ],
        )
        with contextlib.closing(Log(path)) as log:
            back_up(log, target, unwatched)


if __name__ == "__main__":
    main()
