"""One turn's model call: what is asked, how the reply is recorded, and what follows a failure."""

import random
from collections.abc import Sequence

from msgspec import structs

from clined.agent.compaction import Compactor
from clined.agent.extension import Context, Tool
from clined.agent.providers import Provider, Reply, Request, catalog
from clined.core.errors import ContextOverflowError, ModelError, TransientModelError
from clined.core.events import run as ev
from clined.core.ids import new_id, now_ms
from clined.core.messages import Block, Text, ToolUse
from clined.host.budget import daily_cap

_FIRST_DELAY, _LONGEST_DELAY = 0.5, 600.0
_LONGEST_RETRY_AFTER = 6 * 3600.0

_CUT_SHORT = (
    "Your reply was empty or cut off, and any unfinished tool call was dropped. "
    "Go on from there, in smaller steps."
)


class Turns:
    def __init__(self, context: Context, provider: Provider) -> None:
        self._context = context
        self._provider = provider
        self._model = catalog.describe(context.paths, context.spec)
        self._compactor = Compactor(context, provider, self._model.context_window)

    def take(self, system: str, tools: Sequence[Tool]) -> ev.Ending | None:
        """Ask the model once, or compact instead. Returns an `Ending` if the run cannot go on."""
        if refusal := self._unenforceable():
            return refusal
        try:
            if self._compactor.make_room(system, tools):
                return None  # a summary may have spent the rest of the budget
            return self._ask(system, tools)
        except ModelError as error:
            return _failed(self._context, error)

    def _unenforceable(self) -> ev.Ending | None:
        """A limit on cost cannot hold if the price is unknown, or the server reports no usage."""
        context, spec = self._context, self._context.spec
        if self._model.tariff and not context.journal.run.usage.unpriced:
            return None
        if spec.max_cost is None and not daily_cap(context.paths):
            return None
        limit = "the daily cost limit" if spec.max_cost is None else "--max-cost"
        if self._model.tariff:
            cause = f"{spec.provider} reported no token counts: run without that limit"
        else:
            cause = catalog.no_price(context.paths, spec)
        return ev.Ending("misconfigured", f"Cannot keep to {limit}, because {cause}.")

    def _ask(self, system: str, tools: Sequence[Tool]) -> ev.Ending | None:
        journal = self._context.journal
        journal.record(ev.TurnStarted(journal.run.turns + 1))
        request = Request(system, self._compactor.messages(), tools)
        try:
            reply = self._provider.complete(request, journal.record)
        except ContextOverflowError as error:
            problem = self._context.masker.mask(str(error))
            if self._context.spec.compaction == "off":
                return ev.Ending("error", f"{problem} Continue with --id and --compaction basic.")
            journal.stage(ev.TurnFailed(problem))
            if self._compactor.compact(system, tools):
                return None
            cure = "The context cannot be shortened: use a shorter prompt or a larger model."
            return ev.Ending("error", f"{problem} {cure}")
        _record(self._context, reply)
        return ev.Ending("error", reply.failure) if reply.failure else None


def _record(context: Context, reply: Reply) -> None:
    journal, spec = context.journal, context.spec
    blocks = tuple(_usable(reply.blocks, journal.transcript.call_ids))
    called = any(isinstance(block, ToolUse) for block in blocks)
    journal.stage(
        ev.ModelReplied(
            blocks,
            reply.stop_reason,
            spec.provider,
            spec.model,
            reply.usage,
            run_usage=journal.run.usage + reply.usage,
            session_usage=journal.session.usage + reply.usage,
            cut_short=reply.cut_short and not called,
        )
    )
    if reply.cut_short:
        journal.stage(ev.NoteAdded(_CUT_SHORT))


def _usable(blocks: Sequence[Block], seen: set[str]) -> list[Block]:
    """Drop blank text, and rename a call whose id was used before: providers refuse both."""
    kept: list[Block] = []
    taken: set[str] = set()
    for block in blocks:
        if isinstance(block, ToolUse):
            if not block.id or block.id in seen or block.id in taken:
                block = structs.replace(block, id=new_id("call") + block.id[-20:])
            taken.add(block.id)
        if not isinstance(block, Text) or block.text.strip():
            kept.append(block)
    return kept


def _failed(context: Context, error: ModelError) -> ev.Ending | None:
    journal, problem = context.journal, context.masker.mask(str(error))
    if not isinstance(error, TransientModelError):
        return ev.Ending("error", problem)
    attempt, most = journal.run.attempts + 1, context.spec.max_attempts
    if attempt >= most:
        return ev.Ending("error", f"{problem} Gave up at attempt {attempt} (--max-attempts).")
    if (error.retry_after or 0) > _LONGEST_RETRY_AFTER:
        return ev.Ending("error", f"{problem} The provider asks for a wait of over six hours.")
    backoff = min(_FIRST_DELAY * 2 ** min(attempt - 1, 20), _LONGEST_DELAY) * random.uniform(
        1, 1.25
    )
    delay = max(backoff, error.retry_after or 0)
    text = f"{problem} Trying again in {delay:.0f} s (attempt {attempt + 1} of {most})."
    journal.stage(ev.TurnFailed(text, retry_at=now_ms() + int(delay * 1000)))
    return None
