"""The agent loop.

It keeps no progress of its own: each step is decided from the fold of the session. Starting a
run, going on after an approval and recovering from a crash are therefore the same code.
"""

import functools
import itertools
from collections.abc import Sequence

from clined.agent.calls import Calls
from clined.agent.extension import Context, Extension, Tool
from clined.agent.prompt import system_prompt
from clined.agent.providers import Provider
from clined.agent.turn import Turns
from clined.core.endings import closing, limit_reached
from clined.core.events import run as ev
from clined.core.events.session import PromptJoined
from clined.core.ids import now_ms
from clined.core.run import Run
from clined.core.teams.lineage import MESSENGER


class AgentLoop:
    def __init__(
        self, context: Context, provider: Provider, extensions: Sequence[Extension]
    ) -> None:
        self.context = context
        self._journal = context.journal
        self._provider = provider
        self._turns = Turns(context, provider)
        self._extensions = extensions
        self._loaded: str | None = None
        self._greeted: str | None = None
        context.extensions = extensions

    def advance(self) -> None:
        """Work on the open run until it ends or has to wait."""
        journal = self._journal
        run = journal.run
        if self._loaded != run.id:
            self._loaded = run.id
            for extension in self._extensions:
                extension.load()
        while journal.session.run is run and not run.waiting(now_ms()):
            match self._step(run):
                case ev.Ending() as ending:
                    self._end(ending)
                case ev.RunWaited() as wait:
                    journal.record(wait)

    def close(self) -> None:
        for extension in self._extensions:
            extension.close()
        self._provider.close()

    def _step(self, run: Run) -> ev.Ending | ev.RunWaited | None:
        journal = self._journal
        wakes = run.wakes  # if more come in during the step, its wait is over before it begins
        if run.ending:
            return run.ending
        if not run.begun and self._greeted != run.id:
            self._greeted = run.id
            refusals = filter(None, (extension.run_starting() for extension in self._extensions))
            return next(refusals, None) or self._prompted([journal.transcript.prompt])
        if run.calls:
            Calls(self.context, self._extensions, self._tools()).advance()
            return ev.RunWaited(wakes) if run.calls and run.wakes == wakes else None
        if run.phase == "acting":
            for (use, result), extension in itertools.product(run.reports, self._extensions):
                extension.after_tool(use, result)
            journal.stage(ev.TurnEnded(run.turns, run.call_count))
        with journal.changed:
            steering = self._take_steering()
            if run.answered:
                return ev.RunWaited(run.wakes) if run.holds else ev.Ending("completed", run.text)
        if ending := self._prompted(steering) or self._limit(run):
            return ending
        if run.retry_at and run.retry_at > now_ms():
            return ev.RunWaited(wakes, until=run.retry_at)
        if journal.transcript.messages[-1].role == "assistant":  # a request cannot end so
            journal.stage(ev.NoteAdded("Go on."))
        system = system_prompt(
            run.spec, [extension.instructions() for extension in self._extensions]
        )
        tools = list(self._tools().values())
        take = functools.partial(self._turns.take, system, tools)
        for extension in reversed(self._extensions):
            take = functools.partial(extension.around_turn, system, tools, take)
        return take()

    def _tools(self) -> dict[str, Tool]:
        offered = (tool for extension in self._extensions for tool in extension.tools())
        return {tool.name: tool for tool in offered if self.context.spec.offers(tool.name)}

    def _prompted(self, texts: list[str]) -> ev.Ending | None:
        replies = (extension.prompted(text) for text in texts for extension in self._extensions)
        return next(filter(None, replies), None)

    def _limit(self, run: Run) -> ev.Ending | None:
        ending = limit_reached(run, now_ms())
        mistaken = ending and ending.reason == "mistake_limit"
        if mistaken and any(extension.forgives_mistakes() for extension in self._extensions):
            self._journal.stage(ev.MistakesForgiven())
            return limit_reached(run, now_ms())
        return ending

    def _take_steering(self) -> list[str]:
        """Returns what clients said: another agent's words are no prompt of the user's."""
        self._journal.stage(*map(ev.NoteAdded, self._journal.run.news))
        prompts = [p for p in self._journal.session.queue.values() if p.delivery == "steer"]
        self._journal.stage(*(PromptJoined(p.run_id, p.text, p.images) for p in prompts))
        return [prompt.text for prompt in prompts if prompt.client_id != MESSENGER]

    def _end(self, ending: ev.Ending) -> None:
        for extension in self._extensions:
            extension.run_ending(ending)
        with self._journal.changed:
            self._journal.record(*closing(self._journal.run, ending, now_ms()))
