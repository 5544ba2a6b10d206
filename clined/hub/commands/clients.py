"""`client.*`: who is connected."""

from clined.core.errors import AlreadyRegisteredError, RegistrationError
from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload


@command("client.register", need="read", payload=Json)
async def register(call: Call, fields: Json) -> Json:
    if call.peer.registration:
        raise AlreadyRegisteredError(f"this connection is registered as {call.peer.client_id}")
    client_id = fields.get("clientId") or call.client_id
    if not isinstance(client_id, str) or call.client_id not in ("anonymous", client_id):
        raise RegistrationError("the payload and the envelope must name the same clientId")
    call.peer.registration = fields | {"clientId": client_id, "connectedAt": now_ms()}
    return {"clientId": client_id}


@command("client.unregister", need="read")
async def unregister(call: Call, _: Payload) -> None:
    call.peer.registration = None
    call.peer.attached.clear()


@command("client.update", need="read", payload=Json)
async def update(call: Call, fields: Json) -> None:
    if call.peer.registration is None:
        raise RegistrationError("send client.register first")
    call.peer.registration |= {
        key: fields[key] for key in ("metadata", "capabilities") if key in fields
    }


@command("client.list", need="read")
async def list_clients(call: Call, _: Payload) -> Json:
    registrations = (peer.registration for peer in call.hub.peers if peer.registration)
    return {"clients": [fields | {"lastSeenAt": now_ms()} for fields in registrations]}
