"""One turn's model call: what is asked, how the reply is recorded, and what follows a failure."""

import random
from collections.abc import Sequence

from msgspec import structs

from clined.agent.extension import Context, Tool
from clined.agent.providers import Provider, Reply, Request
from clined.core.errors import ModelError, TransientModelError
from clined.core.events import run as ev
from clined.core.ids import new_id, now_ms
from clined.core.messages import Block, Text, ToolUse

MAX_ATTEMPTS = 12  # about 25 minutes of back-off
_FIRST_DELAY, _LONGEST_DELAY = 0.5, 600.0
_LONGEST_RETRY_AFTER = 6 * 3600.0

_CUT_SHORT = (
    "Your reply was cut off, and any unfinished tool call was dropped. "
    "Go on from there, in smaller steps."
)


def take_turn(
    context: Context, provider: Provider, system: str, tools: Sequence[Tool]
) -> ev.Ending | None:
    """Ask the model once. Returns an `Ending` if the run cannot go on."""
    journal, spec = context.journal, context.spec
    run = journal.run
    journal.record(ev.TurnStarted(run.turns + 1))
    try:
        reply = provider.complete(
            Request(system, journal.transcript.messages, tools), journal.record
        )
    except ModelError as error:
        return _failed(context, error)
    blocks = tuple(_usable(reply.blocks, journal.transcript.call_ids))
    called = any(isinstance(block, ToolUse) for block in blocks)
    journal.stage(
        ev.ModelReplied(
            blocks,
            reply.stop_reason,
            spec.provider,
            spec.model,
            reply.usage,
            run_usage=run.usage + reply.usage,
            session_usage=journal.session.usage + reply.usage,
            cut_short=reply.cut_short and not called,
        )
    )
    if reply.cut_short:
        journal.stage(ev.NoteAdded(_CUT_SHORT))
    return _refused(reply)


def _refused(reply: Reply) -> ev.Ending | None:
    return ev.Ending("error", reply.failure) if reply.failure else None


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
    attempt = journal.run.attempts + 1
    if attempt >= MAX_ATTEMPTS:
        return ev.Ending("error", f"Gave up after {attempt} attempts. {problem}")
    if (error.retry_after or 0) > _LONGEST_RETRY_AFTER:
        return ev.Ending("error", f"{problem} The provider asks for a wait of over six hours.")
    backoff = min(_FIRST_DELAY * 2 ** (attempt - 1), _LONGEST_DELAY) * random.uniform(1, 1.25)
    delay = max(backoff, error.retry_after or 0)
    text = f"{problem} Trying again in {delay:.0f} s (attempt {attempt + 1} of {MAX_ATTEMPTS})."
    journal.stage(ev.TurnFailed(text, retry_at=now_ms() + int(delay * 1000)))
    return None
