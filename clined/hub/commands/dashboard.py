"""`dashboard.*`: letting a browser in, and putting it out."""

from clined.core.messages import Json
from clined.hub.browsers import SECONDS, Browsers
from clined.hub.commands import Call, command
from clined.protocol.frames import Payload

HOME = "/dashboard/"


class Invitation(Payload):
    cwd: str = ""


@command("dashboard.link", need="own", payload=Invitation)
async def link(call: Call, invitation: Invitation) -> Json:
    """The code is in the fragment, which a browser sends to no server and no proxy."""
    code = call.hub.service(Browsers).invite(invitation.cwd)
    return {"path": f"{HOME}#code={code}", "expiresInSeconds": SECONDS["code"]}


@command("dashboard.sign_out", need="own")
async def sign_out(call: Call, _: Payload) -> Json:
    return {"signedOut": call.hub.service(Browsers).sign_out()}
