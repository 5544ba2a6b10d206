"""The prompts that wait for a session's open run."""

from typing import Literal

from clined.core.errors import InvalidInputError
from clined.core.events import session as ev
from clined.core.messages import Json
from clined.hub.commands import Call, command
from clined.protocol import records
from clined.protocol.frames import Payload


class PromptChange(Payload):
    prompt_id: str = ""
    prompt: str | None = None
    delivery: Literal["queue", "steer"] | None = None


@command("session.pending_prompts", need="read")
async def pending_prompts(call: Call, _: Payload) -> Json:
    return records.pending_prompts(call.hub.sessions.peek(call.session_id))


@command("session.update_pending_prompt", need="write", payload=PromptChange)
async def update_prompt(call: Call, change: PromptChange) -> Json:
    if change.prompt is not None and not change.prompt.strip():
        raise InvalidInputError("the prompt is empty")
    session = call.hub.sessions.open(call.session_id)
    known = change.prompt and change.prompt_id in session.queue
    text = call.hub.runs.cleaned(session, change.prompt_id, change.prompt or "") if known else None
    return _requeue(call, ev.PromptEdited(change.prompt_id, text, change.delivery), "updated")


@command("session.steer_first_pending_prompt", need="write")
async def steer_first(call: Call, _: Payload) -> Json:
    waiting = records.pending_prompts(call.hub.sessions.open(call.session_id))["prompts"]
    return _requeue(
        call, ev.PromptEdited(waiting[0]["id"] if waiting else "", delivery="steer"), "updated"
    )


@command("session.remove_pending_prompt", need="write", payload=PromptChange)
async def remove_prompt(call: Call, change: PromptChange) -> Json:
    return _requeue(call, ev.PromptWithdrawn(change.prompt_id), "removed")


def _requeue(call: Call, event: ev.PromptEdited | ev.PromptWithdrawn, verb: str) -> Json:
    session = call.hub.sessions.open(call.session_id)
    if (before := session.queue.get(event.run_id)) is None:
        return records.pending_prompts(session) | {verb: False}
    call.hub.sessions.record(session.id, event)
    prompt = records.pending_prompt(session.queue.get(event.run_id, before))
    return records.pending_prompts(session) | {"prompt": prompt, verb: True}
