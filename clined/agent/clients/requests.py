"""Asking a client, in the shapes that Cline's clients read."""

from typing import Any

import msgspec

from clined.agent.extension import Context, Invocation
from clined.core.capabilities import Offer, Request
from clined.core.endings import UNKNOWN_OUTCOME
from clined.core.errors import ToolError
from clined.core.ids import new_id
from clined.core.messages import Json

_MAX_PROGRESS_BYTES = 1 << 20  # for each call; more is left out of the log


class AbsentError(ToolError):
    """No client was asked, so nothing has happened."""


def offered(context: Context, kind: str) -> list[tuple[str, Offer]]:
    """Each offer of one kind, with its client's id."""
    lent = context.journal.session.offers
    return [(client, offer) for client in lent for offer in lent[client] if offer.kind == kind]


def agent_fields(context: Context) -> Json:
    run = context.journal.run
    ids = dict.fromkeys(("sessionId", "agentId", "conversationId"), context.session_id)
    return {**ids, "runId": run.id, "iteration": run.turns}


def call_client(call: Invocation, offer: Offer, payload: Json) -> Any:
    """Have a client carry out a call, or a part of one, and return its result."""
    room = _MAX_PROGRESS_BYTES

    def on_progress(progress: Json) -> None:
        nonlocal room
        if (room := room - len(msgspec.json.encode(progress))) >= 0:
            call.progress(progress.get("update"))

    payload = payload | {"context": agent_fields(call.context) | {"toolCallId": call.use.id}}
    request = Request(
        new_id("capreq"), offer.capability, payload, call.use.id, command=offer.command
    )
    answer = call.context.journal.ask(request, on_progress)
    if answer.status == "absent":
        raise AbsentError(f"{call.use.name} was not run: the client that offered it has left.")
    if answer.status == "lost":
        raise ToolError(UNKNOWN_OUTCOME)
    if answer.status == "failed":
        raise ToolError(answer.error)
    return answer.payload.get("result")
