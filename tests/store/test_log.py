import contextlib
import itertools
import random
import subprocess
import sys

import apsw
import pytest

from clined.core.errors import DamagedLogError
from clined.core.events.run import Noticed
from clined.core.events.session import SessionErased
from clined.store.integrity import log_problems
from clined.store.log import STRIDE, Draft, Log
from clined.store.progress import unwatched
from tests.store.making import conversation, tamper, write

WRITER = """
import sys, pathlib
from clined.core.events.run import Noticed
from clined.store.log import Draft, Log
log = Log(pathlib.Path(sys.argv[1]))
while True:
    print(log.append([Draft("shared", Noticed("x" * 3000), 1)] * 3)[-1].sequence, flush=True)
    sys.stdin.readline()
"""


@pytest.fixture
def log(tmp_path):
    write(tmp_path / "events.db", one=conversation(), two=conversation())
    with contextlib.closing(Log(tmp_path / "events.db")) as opened:
        yield opened


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE events SET time = 0",
        "DELETE FROM events",
        "DELETE FROM events WHERE stream = 'two'",
        "DELETE FROM events WHERE kind = 'session.erased'",
        "INSERT INTO events VALUES (1, 'two', 1, 'noticed', 1, NULL, NULL, 0, x'')",
        "REPLACE INTO events SELECT * FROM events ORDER BY sequence DESC LIMIT 1",
    ],
)
def test_the_file_itself_refuses_all_but_appends(log, sql):
    log.append([Draft("one", SessionErased(), 1)])
    with pytest.raises(apsw.ConstraintError, match="append-only"):
        log.db.execute(sql)


@pytest.mark.parametrize(
    "change",
    [
        "sequence = sequence + 1",
        "number = 9",
        "kind = 'noticed'",
        "time = time + 1",
        "epoch = 1",
        "frame = 1",
        "checksum = checksum + 1",
        "body = CAST(replace(CAST(body AS TEXT), 'prompt\"}', 'prompts\"}') AS BLOB)",
    ],
)
def test_a_change_to_any_column_is_noticed_and_spares_other_sessions(log, change):
    tamper(log.path, f"UPDATE events SET {change} WHERE stream = 'one' AND number = 2")
    with pytest.raises(DamagedLogError, match="of one"):
        log.transcript("one")
    assert [(p.kind, p.session_id) for p in log_problems(log.db, unwatched)] == [("event", "one")]
    assert len(log.transcript("two").messages) == 4


def test_a_lost_event_is_named(log):
    tamper(log.path, "DELETE FROM events WHERE stream = 'one' AND number = 2")
    with pytest.raises(DamagedLogError, match="one has lost an event"):
        log.session("one")
    [problem] = log_problems(log.db, unwatched)
    assert "one has event 3" in problem.message


def test_a_lost_trigger_is_named(log):
    tamper(log.path, "DROP TRIGGER events_are_never_changed")
    [problem] = log_problems(log.db, unwatched)
    assert "events_are_never_changed" in problem.message


def test_sequences_rise_when_the_clock_goes_back(log, monkeypatch):
    head = log.head()
    monkeypatch.setattr("time.time_ns", lambda: 0)
    records = log.append([Draft("one", Noticed("late"), 1)] * 2)
    assert [record.sequence for record in records] == [head + STRIDE, head + 2 * STRIDE]


def test_an_append_is_all_or_nothing(log):
    head = log.head()
    with pytest.raises(apsw.ConstraintError):
        log.append([Draft("one", Noticed("fine"), 1), Draft("one", Noticed("bad"), "no time")])
    assert log.head() == head


def test_an_erased_id_can_be_used_again(log):
    log.append([Draft("one", SessionErased(), 1)])
    write(log.path, one=conversation("anew"))
    assert log.session("one").prompt == "anew"
    assert not list(log_problems(log.db, unwatched))


def test_writers_that_race_and_are_killed_lose_nothing_acknowledged(tmp_path):
    path, chance = tmp_path / "events.db", random.Random(1)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) for _ in range(4)]
    acknowledged = []
    for writer in writers:
        writer.stdin.write(b"\n" * 200)
        writer.stdin.flush()
    for writer in writers:
        with writer:
            acknowledged += [int(writer.stdout.readline()) for _ in range(chance.randint(5, 50))]
            writer.kill()
    with contextlib.closing(Log(path)) as log:
        sequences = [record.sequence for record in log.read("shared")]
        assert not list(log_problems(log.db, unwatched))
    assert set(acknowledged) <= set(sequences[2::3])
    assert len(sequences) % 3 == 0
    assert all(b - a >= STRIDE for a, b in itertools.pairwise(sequences))
