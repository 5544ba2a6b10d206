"""Fills a data folder with finished sessions, through the log's own `append`.

The content depends only on a session's number, and a fill that was cut off goes on where it was.
"""

import contextlib
import random
from collections.abc import Iterator
from pathlib import Path

from clined.cli.progress import showing_progress
from clined.core.events import Event
from clined.core.events import run as ev
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.messages import Block, Text, ToolUse, Usage, answer
from clined.core.spec import RunSpec
from clined.store.log import Draft
from clined.store.projections import Projections

FIRST_TIME = 1_750_000_000_000
COMMON_WORD = "refactor"  # is in every prompt
RARE_WORD = "zeppelin"  # is in the oldest session alone

_APART_MS = 300_000
_PER_COMMIT = 100
_EVENTS_PER_TURN = 6
_WORDS = [
    "".join(random.Random(number).choices("etaoinshrdlucmfwyp", k=3 + number % 7))
    for number in range(20_000)
]


def session_id(number: int) -> str:
    return f"{FIRST_TIME + number * _APART_MS}_{number:05x}"


def _events(number: int, count: int) -> Iterator[Event]:
    chance = random.Random(number)

    def prose(words: int) -> str:
        return " ".join(_WORDS[int(len(_WORDS) * chance.random() ** 3)] for _ in range(words))

    folder, used = f"/projects/{number % 20}", Usage(9000, 200, 8000, cost=0.01)
    turns, total = max((count - 4) // _EVENTS_PER_TURN, 1), Usage()
    yield SessionCreated(
        RunSpec(provider="anthropic", model="a-model", cwd=folder, workspace=folder)
    )
    yield PromptAccepted("run", f"{COMMON_WORD} {prose(20)} {'' if number else RARE_WORD}")
    yield ev.RunStarted("run")
    for turn in range(1, turns + 1):
        text, total = prose(10), total + used
        use = ToolUse(f"call_{turn}", "run_commands", {"commands": [command := prose(3)]})
        blocks: tuple[Block, ...] = Text(text), use
        yield ev.TurnStarted(turn)
        for _ in range(max(count - 3 - turns * _EVENTS_PER_TURN, 1) if turn == turns else 1):
            yield ev.TextStreamed(text)
        yield ev.ModelReplied(blocks, "tool_use", "anthropic", "a-model", used, total, total)
        yield ev.ToolStarted(use.id, use.name, use.input)
        yield ev.ToolFinished(use.id, use.name, [answer(command, text * 4)])
        yield ev.TurnEnded(turn, 1)
    yield ev.RunEnded("run", "completed", text, turns=turns, usage=total)


def fill(data: Path, sessions: int, events_each: int) -> None:
    with contextlib.closing(Projections(data)) as projections, showing_progress() as progress:
        for first in range(0, sessions, _PER_COMMIT):
            numbers = range(first, min(first + _PER_COMMIT, sessions))
            if not projections.log.last(session_id(first)):
                progress("generating", first, sessions)
                projections.log.append(
                    [
                        Draft(session_id(number), event, FIRST_TIME + number * _APART_MS + position)
                        for number in numbers
                        for position, event in enumerate(_events(number, events_each))
                    ]
                )
        for projection in projections.databases:
            projection.advance(progress)
        projections.snapshots.catch_up(progress)
