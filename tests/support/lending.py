"""Sessions on the script provider, and clients that lend to them, over the bare protocol."""

from tests.support.model import say
from tests.support.world import until


def tool(name, **more):
    return {"kind": "tool", "name": name, "capabilityName": f"custom_tool.{name}"} | more


def executor(name):
    return {"kind": "toolExecutor", "executor": name, "capabilityName": f"tool_executor.{name}"}


def hook(name):
    return {"kind": "hook", "name": name, "capabilityName": f"hook.{name}"}


def create(world, wire, *turns, lent=(), **more):
    """A session whose model takes `turns`, and then stops."""
    script = world.scripted(*turns, say("done"))[-1]
    creation = world.creation(providerId="script", modelId=script, baseUrl=None)
    return wire.create(creation, **{"runtimeOptions": {"clientContributions": list(lent)}} | more)


def asked(wire):
    """The next request that this client has not taken yet."""
    frame = wire.expect("capability.requested")
    wire.frames.remove(frame)
    return frame["payload"]


def respond(wire, request, **payload):
    return wire.call("capability.respond", requestId=request["requestId"], ok=True, payload=payload)


def results(world, session):
    """What the model was told of each call, once the run has ended."""
    until(lambda: world.events(session, "run.ended"))
    return [event.result.text for event in world.events(session, "tool.finished")]
