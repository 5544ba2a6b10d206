"""`hub.*`: the state of the hub, draining and stopping."""

import os
from typing import TYPE_CHECKING, Literal

from clined import __version__
from clined.core.ids import iso, now_ms
from clined.core.messages import Json
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload

if TYPE_CHECKING:
    from clined.hub.hub import Hub


class Drain(Payload):
    draining: bool = True
    reason: str | None = None


class Stop(Payload):
    mode: Literal["pause", "abort", "handover"] = "pause"


def status_of(hub: "Hub") -> Json:
    sessions = hub.sessions.live.values()
    return {
        "hubId": hub.id,
        "pid": os.getpid(),
        "coreVersion": f"clined-{__version__}",
        "startedAt": iso(hub.started),
        "uptime": (now_ms() - hub.started) // 1000,
        "draining": hub.draining,
        "idle": hub.idle,
        "activeRpcTurns": sum(session.run is not None for session in sessions),
        "pendingRuns": sum(len(session.queue) for session in sessions),
        "eventLog": {"lastSequence": hub.feeds.head, "trouble": hub.recorder.trouble},
        "clients": len(hub.peers),
        "spokes": len(hub.supervisor.spokes),
        "maxSpokes": hub.supervisor.pool.capacity,
        "awaitingSpoke": len(hub.supervisor.pool.waiting),
        "isolation": hub.launcher.isolation,
    }


@command("hub.status", need="read")
async def status(call: Call, _: Payload) -> Json:
    return status_of(call.hub)


@command("hub.drain", need="admin", payload=Drain)
async def drain(call: Call, request: Drain) -> Json:
    call.hub.drain(request.draining, request.reason)
    return status_of(call.hub)


@command("hub.stop", need="admin", payload=Stop)
async def stop(call: Call, request: Stop) -> Json:
    call.hub.request_stop(request.mode)
    return status_of(call.hub)
