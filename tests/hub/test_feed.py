import asyncio
import contextlib
import json
import threading

from clined.core.events.run import Noticed
from clined.hub.feed import Feed, Feeds
from clined.store.log import Draft, Log
from tests.support.model import Reply, held, say, shell
from tests.support.world import until


def finished(world, wire):
    world.model.script = [Reply("One.", [("run_commands", {"commands": ["echo hi"]})]), say("Two.")]
    wire.subscribe(session := f"feed-{wire.id}")
    wire.call("session.create", **world.creation(sessionId=session))
    wire.call("run.start", session, prompt="do it")
    return session


def test_replay_from_any_cursor_equals_what_was_seen_live(shared):
    live = shared.wire()
    session = finished(shared, live)
    sequences = [event["sequence"] for event in live.events]
    assert sequences == sorted(set(sequences))
    for seen, since in enumerate([0, *sequences[:-1]]):
        late = shared.wire()
        late.subscribe(session, since)
        late.expect("run.completed")
        assert late.events == live.events[seen:]


def test_a_cursor_from_another_hub_means_live_only(shared):
    owner, late = shared.wire(), shared.wire()
    session = finished(shared, owner)
    late.subscribe(session, since=2**62)
    owner.call("session.update", session, title="later")
    late.expect("session.updated")
    assert [event["payload"]["session"]["metadata"]["title"] for event in late.events] == ["later"]


def test_a_connection_gets_all_its_subscriptions_in_one_order(shared):
    shared.model.script = [*(shell(f"echo {n}") for n in range(5)), say("ok")]
    wire = shared.wire()
    sessions = [wire.create(shared.creation()) for _ in range(3)]
    wire.subscribe()
    for request in [wire.post("run.start", session, prompt="do it") for session in sessions]:
        wire.reply(request)
    sequences = [event["sequence"] for event in wire.events if "sequence" in event]
    assert sequences == sorted(set(sequences))


def test_a_reader_that_stalls_holds_nobody_up_and_misses_nothing(shared):
    pieces = [f"{n:05}" + "." * 500 for n in range(20_000)]
    shared.model.script = [Reply(pieces=pieces)]
    fast, stalled = shared.wire(), shared.wire()
    session = fast.create(shared.creation())
    stalled.subscribe(session)
    fast.call("run.start", session, prompt="do it")

    stalled.expect("run.completed")
    assert stalled.events == fast.events
    deltas = (
        event["payload"]["text"] for event in stalled.events if event["event"] == "assistant.delta"
    )
    assert "".join(deltas) == "".join(pieces)


def test_deltas_reach_clients_while_the_model_still_streams(shared):
    shared.model.script = [Reply(pieces=["first ", "second"], gate=(gate := threading.Event()))]
    wire = shared.wire()
    wire.post("run.start", wire.create(shared.creation()), prompt="do it")
    assert wire.expect("assistant.delta")["payload"]["text"] == "first "
    gate.set()
    assert wire.expect("assistant.finished")["payload"]["text"] == "first second"


def test_a_local_run_can_be_followed_but_not_written_to(shared):
    script = shared.scripted(held(), say("ok"))
    local = shared.spawn("--backend", "local", *script, "do it")
    until(lambda: shared.words("fx"))
    [session] = [
        row["sessionId"] for row in shared.json("ps") if row["cwd"] == str(shared.workspace)
    ]
    assert "another clined process" in shared.run("send", session, "me too", status=1).stderr
    attached = shared.spawn("attach", session)
    attached.stdout.readline()
    (shared.workspace / "go").touch()
    assert "ok\n" in attached.stdout.read()
    assert (local.wait(), attached.wait()) == (0, 0)


def test_events_noticed_before_their_commit_is_reported_keep_the_one_order(tmp_path):
    async def scenario(log):
        sent = []

        async def send(frame):
            sent.append(json.loads(frame)["envelope"]["sequence"])

        feed = Feed(feeds := Feeds(log), send)
        pump = asyncio.create_task(feed.pump())
        for stream in ("a", "b"):
            feed.subscribe(stream, None, "log")
        first, second, third = (log.append([Draft(stream, Noticed("x"), 1)]) for stream in "aba")
        feeds.poll()
        for batch in (first, second, third):
            feeds.committed(batch)
            await feed.caught_up()
        pump.cancel()
        assert sent == [record.sequence for record in first + second + third]

    with contextlib.closing(Log(tmp_path / "events.db")) as log:
        asyncio.run(scenario(log))
