import os

import pytest

from clined.core.events.run import Noticed
from tests.store.making import conversation, opening, write
from tests.support.model import shell
from tests.support.world import until


def stored(world, events):
    session = f"paged-{os.urandom(4).hex()}"
    return session, write(world.paths.log, **{session: events})


@pytest.mark.parametrize("limit", [1, 7, 200, 1000])
def test_pages_in_either_direction_add_up_to_the_log_without_its_deltas(shared, limit):
    session, records = stored(shared, [*conversation(), *map(Noticed, map(str, range(388)))])
    lasting = [record.sequence for record in records if not record.event.transient]
    wire = shared.wire()

    def walk(side, edge, start):
        pages = [wire.call("session.events", session, limit=limit, **start)]
        while pages[-1]["more"]:
            wire.frames.clear()
            position = {side: pages[-1]["events"][edge]["sequence"]}
            pages.append(wire.call("session.events", session, limit=limit, **position))
        assert len(pages) == -(-len(lasting) // limit)
        return [[event["sequence"] for event in page["events"]] for page in pages]

    assert [s for page in walk("after", -1, {"after": 0}) for s in page] == lasting
    assert [s for page in walk("before", 0, {})[::-1] for s in page] == lasting


def test_a_page_of_large_events_is_cut_short(shared):
    session, _ = stored(shared, [opening()[0], *[Noticed("x" * 600_000)] * 3])
    wire = shared.wire()
    page = wire.call("session.events", session)
    assert (len(page["events"]), page["more"]) == (2, True)
    assert page["events"][0]["event"]["type"] == "noticed"
    assert wire.error("session.events", session, before=2, after=1)


def test_an_outline_has_what_a_session_waits_for(shared):
    shared.model.script = [shell("true")]
    session, wire = shared.zen("--auto-approve", "false", "first"), shared.wire()
    [approval] = until(lambda: wire.call("session.outline", session)["approvals"])
    wire.call("run.enqueue", session, prompt="second", apiKey="key")
    outline = wire.call("session.outline", session)
    assert (approval["toolName"], outline["session"]["status"]) == ("run_commands", "pending")
    assert [prompt["prompt"] for prompt in outline["queue"]] == ["second"]
    assert wire.call("run.abort", session, runId=outline["runId"], clearQueue=True)["aborted"]
    assert wire.error("session.outline", "nothing") == "session_not_found"
