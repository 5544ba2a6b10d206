"""A model that reads its replies from a file, to try clined and test pipelines at no cost."""

import functools
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Context
from clined.agent.providers import OnDelta, Provider, Reply, Request
from clined.core.errors import ConfigError, ModelError
from clined.core.events.run import ReasoningStreamed, TextStreamed
from clined.core.messages import Block, Json, Text, Thinking, ToolUse, Usage
from clined.core.teams.lineage import AGENT_ID
from clined.host.settings import read_json


class _Call(Struct, forbid_unknown_fields=True):
    name: str
    input: Json = {}


class _Turn(Struct, forbid_unknown_fields=True):
    agent: str = ""  # a pattern for the names of the children that take this turn; else the root
    text: str = ""
    reasoning: str = ""
    tools: list[_Call] = []
    delay: Annotated[float, Meta(ge=0)] = 0  # seconds before each word
    cost: Annotated[float, Meta(ge=0, le=1e9)] = 0  # pretended, to try budgets with


@functools.lru_cache(maxsize=1)
def _turns_in(path: Path, stamp: tuple[int, int]) -> list[_Turn]:
    """Read again only when the file has changed."""
    return read_json(path, list[_Turn], default="[]")


class ScriptProvider:
    def __init__(self, context: Context) -> None:
        self._journal = context.journal
        self._path = context.resolve(context.spec.model)

    def complete(self, request: Request, on_delta: OnDelta) -> Reply:
        if not self._path.is_file():
            raise ConfigError(f"there is no script at {self._path}: pass its path with -m")
        info = self._path.stat()
        turns = _turns_in(self._path, (info.st_mtime_ns, info.st_size))
        session = self._journal.session
        name = str(session.metadata.get(AGENT_ID)) if session.parent_id else ""
        turns = [turn for turn in turns if fnmatchcase(name, turn.agent)]
        number = sum(message.role == "assistant" for message in self._journal.transcript.messages)
        if number >= len(turns):
            raise ModelError(
                f"{self._path} has {len(turns)} turns, and turn {number + 1} is needed"
            )
        turn = turns[number]
        for delta, text in ((ReasoningStreamed, turn.reasoning), (TextStreamed, turn.text)):
            for piece in re.findall(r"\s*\S+|\s+" if turn.delay else r"(?s).+", text):
                self._journal.wait(lambda: False, turn.delay)
                on_delta(delta(piece))
        blocks: list[Block] = [Thinking(turn.reasoning)] if turn.reasoning else []
        blocks.append(Text(turn.text))
        blocks += [ToolUse(f"call_{number}_{i}", c.name, c.input) for i, c in enumerate(turn.tools)]
        return Reply(blocks, "tool_use" if turn.tools else "end_turn", Usage(cost=turn.cost))

    def close(self) -> None:
        pass


def connect(context: Context) -> Provider:
    return ScriptProvider(context)


def warm_up() -> None:
    pass
