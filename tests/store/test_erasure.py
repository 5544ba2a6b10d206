import contextlib
import random
import subprocess
import sys

import pytest

from clined.core.events.run import UsageCharged
from clined.core.events.session import SessionErased
from clined.core.ids import now_ms
from clined.core.messages import Usage
from clined.store import layout
from clined.store.log import Draft
from clined.store.projections import Projections
from tests.store.making import conversation, holders, opening, size, write
from tests.support.model import held, say, shell
from tests.support.world import until

SECRET = "zqxjkvwsecret"
LONG_AGO = now_ms() - 40 * 86_400_000
READER = """
import apsw, sys
db = apsw.Connection(sys.argv[1])
db.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall()
print(flush=True)
sys.stdin.read()
"""


def test_delete_leaves_no_byte_of_a_running_session_and_ends_its_tools(world):
    turns = shell(f"yes {SECRET} | head -c 900000"), say(SECRET), held()
    session = world.json(*world.scripted(*turns), SECRET)["sessionId"]
    world.zen("--id", session, "more")
    until(lambda: world.words("fx"))
    assert world.json("history", "search", SECRET)
    assert holders(world.paths.output(session), SECRET)
    spoke = world.spoke(session)
    tools = spoke.children(recursive=True)
    assert not world.run("history", "delete", "--session-id", session).stderr
    assert not holders(world.home.root / "home", SECRET)
    assert [event.kind for event in world.events(session)] == ["session.erased"]
    until(lambda: not any(process.is_running() for process in (spoke, *tools)))


@pytest.mark.parametrize("held_open", [layout.LOG, layout.INDEX, layout.SEARCH])
def test_erasure_is_finished_when_a_reader_lets_go_even_by_the_next_hub(world, held_open):
    world.run("hub", "start")
    write(world.paths.log, one=conversation(SECRET, SECRET, SECRET))
    assert world.json("history", "search", SECRET)
    command = [sys.executable, "-c", READER, world.paths.data / held_open]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdout.readline()
        assert "another process is reading" in world.run("history", "delete", "one").stderr
        assert holders(world.paths.data, SECRET)
        if held_open == layout.LOG:
            world.run("hub", "restart")
    until(lambda: not holders(world.paths.data, SECRET))


def test_a_crash_after_the_tombstone_leaves_nothing_behind(world):
    write(world.paths.log, one=conversation(SECRET))
    assert world.json("history", "search", SECRET)
    (cache := world.paths.output("one") / "cache").mkdir(parents=True)
    (cache / "long").write_text(SECRET)
    cache.chmod(0o500)
    (world.paths.sessions / ".one.json.0a0a0a0a.tmp").write_text(SECRET)
    write(world.paths.log, one=[SessionErased()])
    world.run("hub", "start")
    until(lambda: not holders(world.paths.data, SECRET))


@pytest.mark.parametrize("seed", range(2))
def test_no_page_keeps_a_stale_copy_when_sessions_were_interleaved(tmp_path, seed):
    chance, names = random.Random(seed), [f"s{n}" for n in range(40)]
    words = {name: "".join(chance.choices("qxzjkvw", k=14)) for name in names}
    sessions = {
        name: conversation(*(f"{words[name]} " * chance.randint(1, 90) for _ in range(4)))
        for name in names
    }
    with contextlib.closing(Projections(tmp_path)) as store:
        while sessions:
            name = chance.choice(list(sessions))
            store.log.append([Draft(name, sessions[name].pop(0), 1)])
            if not sessions[name]:
                del sessions[name]
                store.catch_up()
                store.step()
        for name in chance.sample(names, 30):
            store.log.append([Draft(name, SessionErased(), 1)])
            assert store.catch_up()
            assert not holders(tmp_path, words[name][3:])


def test_prune_gives_the_disk_back_and_keeps_what_is_in_use(world):
    log, big = world.paths.log, {f"old{n}": conversation(output="x" * 500_000) for n in range(60)}
    write(log, LONG_AGO, **big, parent=conversation(), oldest=conversation())
    write(log, LONG_AGO, helper=conversation(parent_id="oldest"), unfinished=opening())
    write(log, recent=conversation(answer="still here"), child=conversation(parent_id="parent"))
    doomed = sorted([*big, "oldest"])
    assert world.json("prune", "--older-than", "30d", "--dry-run")["sessionIds"] == doomed
    assert size(world.paths.data) > 60_000_000
    assert world.json("prune", "--older-than", "30d")["sessionIds"] == doomed
    assert size(world.paths.data) < 1_000_000
    left = {row["sessionId"] for row in world.json("history", "--all")}
    assert left == {"recent", "parent", "child", "unfinished"}
    assert "still here" in world.run("history", "show", "recent").stdout
    assert "not a time" in world.run("prune", "--older-than", "30", status=2).stderr


def test_usage_counts_each_call_once_and_outlives_erasure_and_a_rebuild(world):
    late_evening = 1_767_303_000_000  # 2026-01-01 21:30 UTC
    mirrored = UsageCharged(Usage(200, 20, cost=4), "script", "large", child_id="child")
    write(
        world.paths.log,
        late_evening,
        nightly=[*conversation(cost=1, schedule_id="sched"), mirrored],
        child=conversation(cost=2, model="large", parent_id="nightly"),
    )
    write(world.paths.log, late_evening + 86_400_000, other=conversation(cost=0.25, workspace="/b"))

    def costs(*flags, zone="UTC"):
        report = world.json("usage", *flags, env={"TZ": zone})
        return [(*list(row.values())[:-5], row["totalCost"]) for row in report["rows"]]

    everything = [f"--by={group}" for group in ("day", "model", "workspace", "schedule")]
    expected = [
        ("2026-01-01", "script/large", "/project", "sched", 4),
        ("2026-01-01", "script/small", "/project", "sched", 2),
        ("2026-01-02", "script/small", "/b", None, 0.5),
    ]
    assert costs(*everything) == expected
    world.run("history", "delete", "nightly")
    assert [event.schedule_id for event in world.events("child")] == ["sched"]
    assert costs(*everything) == expected
    world.run("rebuild")
    assert costs(*everything) == expected
    assert costs(zone="Asia/Kolkata") == [("2026-01-02", 6), ("2026-01-03", 0.5)]
    assert costs("--since", "2026-01-03", zone="XYZ-5") == [("2026-01-03", 0.5)]
    assert world.run("usage").stdout.split()[-1] == "$6.5000"
