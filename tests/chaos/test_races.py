"""Interleavings that the storm has found, each forced to happen."""

import contextlib
import threading

from clined.store.database import transaction
from clined.store.log import Log
from tests.support.model import say, shell
from tests.support.world import until


def test_a_new_spoke_is_not_acknowledged_the_frames_of_the_one_before(world, model):
    model.script = [shell("echo once >> fx"), say("done")]
    model.script[0].gate = gate = threading.Event()
    session, wire = world.zen("work"), world.wire()
    until(lambda: world.events(session, "turn.started"))
    with contextlib.closing(Log(world.paths.log)) as log, transaction(log.db):
        gate.set()
        until(lambda: wire.call("session.get", session)["session"]["usage"]["inputTokens"])
        world.spoke(session).kill()
        until(lambda: "spoke lost" in world.paths.hub_log.read_text())
        until(lambda: wire.call("hub.status")["spokes"])
    world.run("wait", session)
    assert [event.epoch for event in world.events(session, "spoke.attached")] == [1, 2]
    assert world.words("fx") == []
