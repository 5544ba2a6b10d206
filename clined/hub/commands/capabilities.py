"""`capability.*`: a client's answers to what it was asked, and its requests to another."""

import asyncio

from clined.core.capabilities import Answer, Request
from clined.core.errors import ClinedError, UsageError
from clined.core.ids import new_id
from clined.core.messages import Json
from clined.hub.broker import Broker
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload


class Response(Payload):
    request_id: str
    ok: bool = False
    payload: Json | None = None
    error: str | None = None


class Relayed(Payload):
    capability_name: str
    target_client_id: str
    payload: Json | None = None


def _pass_on(call: Call, response: Response, answer: Answer) -> Json:
    taken = call.hub.service(Broker).answer(call.peer, response.request_id, answer)
    return {"requestId": response.request_id} | ({} if taken else {"ignored": True})


@command("capability.respond", need="write", payload=Response)
async def respond(call: Call, response: Response) -> Json:
    answer = (
        Answer("done", response.payload or {})
        if response.ok
        else Answer("failed", error=response.error or "The client refused the request.")
    )
    return _pass_on(call, response, answer) | {"ok": response.ok}


@command("capability.progress", need="write", payload=Response)
async def progress(call: Call, response: Response) -> Json:
    return _pass_on(call, response, Answer("progress", response.payload or {}))


@command("capability.request", need="write", payload=Relayed)
async def relay(call: Call, relayed: Relayed) -> Json:
    """It reaches only what the target advertises, and no command: those need a run's policy."""
    name = relayed.capability_name
    session = call.hub.sessions.peek(call.session_id)
    for peer in call.hub.peers:
        lent = session.offers.get(peer.actor, ())
        if peer.client_id == relayed.target_client_id and any(
            offer.capability == name and offer.advertised and not offer.runs_commands
            for offer in lent
        ):
            break
    else:
        raise UsageError(f"no such client offers {name[:80]!r} to the others in that session")
    answers: asyncio.Queue[Answer] = asyncio.Queue()
    request = Request(new_id("capreq"), name, relayed.payload or {})
    call.hub.service(Broker).send(peer, session.id, request, answers.put_nowait)
    while (answer := await answers.get()).status == "progress":
        pass
    if answer.status != "done":
        raise ClinedError(answer.error or "the request was cut off before it was answered")
    return answer.payload
