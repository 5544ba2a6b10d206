"""`team.*`: reading a team."""

from clined.core.messages import Json
from clined.core.teams import rows
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload


@command("team.get", need="read")
async def get(call: Call, _: Payload) -> Json:
    """The team that a session leads or belongs to; null if there is none."""
    hub = call.hub
    lead_id = hub.sessions.peek(call.session_id).parent_id or call.session_id
    hub.access.check(call.peer, "read", lead_id)
    team = await hub.projector.query(lambda projections: projections.teams.get(lead_id))
    return {"team": rows.whole(team) if team else None}
