"""One of Cline's conversations, as the events that clined would have logged for it.

Each keeps its own time, so whatever reads the log treats the session like any other. Every call
gets one result and every run an end: a hub finds nothing to resume, and nothing runs again.
"""

import contextlib
import re
from collections import deque
from collections.abc import Iterable
from typing import Any

from msgspec import structs

from clined.cli.importing.shapes import Row, Stamp, ms, shaped
from clined.cli.importing.source import decoded
from clined.core.endings import closing
from clined.core.events import Event
from clined.core.events import run as runs
from clined.core.events.child import ChildEnded, ChildStarted
from clined.core.events.session import PromptAccepted, SessionCreated
from clined.core.ids import IMPORTED_RUN, IMPORTER
from clined.core.messages import Image, Json, Message, ToolResult, ToolUse, Usage, text_of
from clined.core.session import Session
from clined.core.teams.lineage import clipped
from clined.core.transcript import paired
from clined.protocol.records import parse_messages

Timed = tuple[int, Event]

_WRAPPED = re.compile(r'<user_(?:input mode="(\w+)"|command)[^>]*>(.*)</user_\w+>\s*', re.S)
_REMINDER = "[SYSTEM]"
_OVERTAKEN = runs.Ending("aborted", "The next prompt came before the model had finished.")


def messages_in(records: list[Json], row: Row) -> tuple[list[Message], str]:
    """The messages, each call paired with its result, and the error that Cline showed last."""
    messages, error = [], ""
    for record in records:
        stamp = shaped(record, Stamp)
        flags, model = stamp.metadata or {}, stamp.model_info
        [message] = parse_messages([record | {"metadata": None}])
        error = text_of(message.blocks) if flags.get("displayRole") == "error" else ""
        if not flags.get("displayOnly"):
            provider, name = (model.provider, model.id) if model else (row.provider, row.model)
            usage = stamp.metrics.usage if stamp.metrics else None
            messages.append(structs.replace(message, provider=provider, model=name, usage=usage))
    return paired(messages), error


def unwrapped(prompt: str) -> str:
    while found := _WRAPPED.fullmatch(prompt):
        prompt = found[2]
    return prompt


def last_mode(messages: list[Message]) -> str | None:
    prompts = (_WRAPPED.fullmatch(text_of(m.blocks)) for m in messages[::-1] if m.role == "user")
    return next((found[1] for found in prompts if found and found[1]), None)


def _output(result: ToolResult) -> Any:
    """Cline stores the answer of some built-in tools as JSON in a string."""
    if isinstance(result.output, str) and result.output.startswith('{"query":'):
        with contextlib.suppress(ValueError):
            return decoded(result.output)
    return result.output


class History:
    def __init__(self, row: Row, created: SessionCreated, asides: Iterable[Timed]) -> None:
        """`asides` are put between the messages, each at its time."""
        self.row = row
        self.session = Session(id=row.session_id)
        self.events: list[Timed] = []
        self._asides = deque(sorted(asides, key=lambda aside: aside[0]))
        self._time = ms(row.started_at)
        self._runs = self._turns = 0
        self._answer: str | None = None  # set while the model has had the last word
        self._add(created)

    def take(self, message: Message) -> None:
        text = text_of(message.blocks)
        images = tuple(block for block in message.blocks if isinstance(block, Image))
        results = [block for block in message.blocks if isinstance(block, ToolResult)]
        self._catch_up(message.time)
        if message.role == "assistant":
            self._reply(message)
        elif results:
            self._settle(results)
        elif self.session.run and text.startswith(_REMINDER):
            self._add(runs.NoteAdded(text, images))
        else:
            self._start(unwrapped(text), images, message.time)

    def finish(self, error: str, team: list[Timed]) -> None:
        if not self.session.run:
            self._start(unwrapped(self.row.prompt or ""))
        self._catch_up(max([self.row.ended, *(time for time, _ in self._asides)]))
        self._time = max(self._time, self.row.ended)
        self._charge_the_rest()
        for time, event in team:
            self.session.apply(event, time)
        self.events += team
        self._end(self._ending(error))

    def for_parent(self) -> list[Timed]:
        """What its parent's stream says of it, once it is finished."""
        row, session, (_, end) = self.row, self.session, self.events[-1]
        assert isinstance(end, runs.RunEnded)
        name, usage = row.agent_id or "agent", session.usage + session.child_usage
        ended = ChildEnded(session.id, name, end.reason, clipped(end.text), self._turns, usage)
        return [
            (session.created, ChildStarted(session.id, name, end.run_id, "")),
            (self._time, runs.UsageCharged(usage, row.provider, row.model, session.id)),
            (self._time, ended),
        ]

    def _add(self, *events: Event) -> None:
        for event in events:
            self.session.apply(event, self._time)
            self.events.append((self._time, event))

    def _catch_up(self, time: int) -> None:
        while self.session.run and self._asides and self._asides[0][0] <= time:
            at, event = self._asides.popleft()
            self._time = max(self._time, at)
            self._add(event)

    def _start(self, text: str, images: tuple[Image, ...] = (), time: int = 0) -> None:
        if self.session.run:
            self._end(self._completion() or _OVERTAKEN)
        self._runs, self._answer, self._time = self._runs + 1, None, max(self._time, time)
        run_id = f"{IMPORTED_RUN}{self._runs}"
        self._add(PromptAccepted(run_id, text, images, client_id=IMPORTER), runs.RunStarted(run_id))

    def _reply(self, message: Message) -> None:
        if not self.session.run:
            self._start(unwrapped(self.row.prompt or ""))
        run, used = self.session.run, message.usage or Usage()
        assert run
        self._turns, self._time = self._turns + 1, max(self._time, message.time)
        stop = "tool_use" if any(isinstance(b, ToolUse) for b in message.blocks) else "end_turn"
        totals = run.usage + used, self.session.usage + used
        reply = runs.ModelReplied(
            message.blocks, stop, message.provider, message.model, used, *totals
        )
        self._add(runs.TurnStarted(run.turns + 1), reply)
        self._answer = run.text if run.answered else None
        if not run.calls:
            self._add(runs.TurnEnded(run.turns, 0))

    def _settle(self, results: list[ToolResult]) -> None:
        run = self.session.run
        assert run
        for result in results:
            use = run.calls[result.call_id].use
            self._add(
                runs.ToolStarted(use.id, use.name, use.input),
                runs.ToolFinished(use.id, use.name, _output(result), result.error, result.images),
            )
            if use.name == "submit_and_exit" and not result.error:
                self._answer = str(use.input.get("summary") or run.text)
        self._add(runs.TurnEnded(run.turns, len(results)))

    def _charge_the_rest(self) -> None:
        """Cline's total also has the calls that left no message, such as summaries."""
        if (total := self.row.metadata.usage) is None:
            return
        whole, part = structs.asdict(total.usage), structs.asdict(self.session.usage)
        rest = Usage(**{k: round(v - part[k], 8) for k, v in whole.items() if v > part[k]})
        if rest.cost or rest.input:
            self._add(runs.UsageCharged(rest, self.row.provider, self.row.model))

    def _completion(self) -> runs.Ending | None:
        return None if self._answer is None else runs.Ending("completed", self._answer)

    def _ending(self, error: str) -> runs.Ending:
        match self.row.status:
            case "completed":
                return self._completion() or runs.Ending("completed", "")
            case "failed":
                return runs.Ending("error", error or "It failed in Cline.")
            case "cancelled":
                return runs.Ending("aborted", "It was cancelled in Cline.")
        return self._completion() or runs.Ending("interrupted", "Cline ended before the run did.")

    def _end(self, ending: runs.Ending) -> None:
        assert self.session.run
        self._add(*closing(self.session.run, ending, self._time))
