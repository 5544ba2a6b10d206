import contextlib

import psutil

from clined.store.log import Log
from tests.support.model import MODEL, say


def test_twice_the_turns_take_twice_the_bytes(world):
    def stored(turns):
        replies = [say("x" * 2000) for _ in range(turns)]
        for number, reply in enumerate(replies):
            (world.workspace / f"{number}").write_text("line")
            reply.calls = [("read_files", {"files": [{"path": f"{number}"}]})]
        flags = world.scripted(*replies, say("done"))
        session = world.json(*flags, "--compaction", "off", "go")["sessionId"]
        with contextlib.closing(Log(world.paths.log)) as log:
            return [len(row[-1]) for row in log.rows(session, transient=True)]

    short, long = stored(200), stored(400)
    assert 1.9 < sum(long) / sum(short) < 2.1
    assert max(long) < 5000


def test_a_flood_of_tiny_deltas_is_merged_and_the_text_is_exact(world, model):
    pieces = [f"{number} " for number in range(50_000)]
    model.script = [say("", pieces=pieces)]
    world.run("hub", "start")
    hub = psutil.Process(world.record()["pid"])
    before = hub.memory_info().rss
    result = world.json("-m", MODEL, "go")
    deltas = world.events(result["sessionId"], "text.streamed")
    assert result["text"] == "".join(delta.text for delta in deltas) == "".join(pieces)
    assert len(deltas) < len(pieces) / 5
    assert hub.memory_info().rss - before < 40 << 20
