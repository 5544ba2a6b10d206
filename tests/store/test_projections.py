import contextlib
import itertools
import random
import shutil

import pytest

from clined.core.events.session import SessionErased
from clined.store import layout
from clined.store.log import Log
from clined.store.progress import unwatched
from clined.store.projections import Projections
from clined.store.verify import problems
from tests.store.making import conversation, garble, tamper, write

FILES = [layout.INDEX, layout.SEARCH, layout.USAGE]


def opened(data):
    return contextlib.closing(Projections(data))


def answers(data):
    with opened(data) as store:
        store.catch_up()
        while store.step():
            pass
        costs = store.ledger.totals(["model"], 0, 2**62, str)
        return store.index.newest(9), store.search.find("prompt", 9), costs


def found(data):
    with opened(data) as store:
        return [problem.message for problem in problems(store, unwatched)]


@pytest.fixture
def data(tmp_path):
    write(tmp_path / layout.LOG, one=conversation(cost=0.1), two=conversation(cost=0.2))
    answers(tmp_path)
    return tmp_path


def scramble(path):
    with path.open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (path.stat().st_size - 4096))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.unlink(),
        lambda path: path.write_text("not a database" * 99),
        lambda path: tamper(path, "PRAGMA user_version = 99"),
        lambda path: tamper(path, "DELETE FROM cursor"),
        scramble,
    ],
)
def test_a_projection_that_cannot_be_used_is_remade(data, name, harm):
    before = answers(data)
    harm(data / name)
    assert answers(data) == before
    assert not found(data)


def test_projections_that_are_ahead_of_the_log_are_remade(data):
    before = answers(data)
    shutil.copy(data / layout.LOG, data / "earlier")
    write(data / layout.LOG, three=conversation(cost=1))
    assert answers(data) != before
    shutil.copy(data / "earlier", data / layout.LOG)
    assert answers(data) == before


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        (layout.INDEX, lambda path: tamper(path, "DELETE FROM sessions WHERE id = 'one'")),
        (layout.INDEX, scramble),
        (layout.SEARCH, lambda path: tamper(path, "UPDATE documents SET role = 'other'")),
        (layout.SEARCH, lambda path: tamper(path, "INSERT INTO words(words) VALUES('delete-all')")),
        (layout.USAGE, lambda path: tamper(path, "UPDATE charges SET cost = cost + 1")),
        (layout.USAGE, lambda path: path.write_text("not a database" * 99)),
        ("sessions/one.json", lambda path: path.write_text(path.read_text().replace("an ", "no "))),
        ("sessions/one.json", lambda path: path.write_text("{")),
        ("sessions/one.json", lambda path: path.unlink()),
    ],
)
def test_verify_names_a_projection_that_differs_and_rebuild_mends_it(data, name, harm):
    before = answers(data)
    harm(data / name)
    [message] = found(data)
    assert str(name) in message
    with opened(data) as store:
        store.rebuild()
    assert not found(data)
    assert answers(data) == before


def test_a_flipped_bit_or_a_lost_page_in_the_log_is_named_unless_it_harms_no_event(data):
    path, chance = data / layout.LOG, random.Random(1)
    write(path, long=conversation(output="y" * 9000))
    sound, named = path.read_bytes(), 0

    def events():
        with contextlib.closing(Log(path)) as log:
            return list(log.rows(None, transient=True))

    before = events()
    size = int.from_bytes(sound[16:18])  # of a page
    for page, trial in itertools.product(range(size, len(sound), size), range(8)):
        content = bytearray(sound)
        content[page + chance.randrange(size if trial % 2 else 20)] ^= 1 << chance.randrange(8)
        if not trial:
            content[page : page + size] = bytes(size)
        path.write_bytes(content)
        if found(data):
            named += 1
        else:
            assert events() == before
    assert named > len(sound) / size


def test_a_projection_that_is_only_behind_is_sound(data):
    write(data / layout.LOG, one=[SessionErased()], three=conversation())
    assert not found(data)


def test_a_rebuild_reaches_a_process_that_has_the_files_open(data):
    with opened(data) as hub, opened(data) as other:
        tamper(data / layout.INDEX, "DELETE FROM sessions")
        assert not hub.index.newest(9)
        other.rebuild()
        assert len(hub.index.newest(9)) == 2


def test_a_rebuild_leaves_files_that_are_not_snapshots(data):
    (theirs := data / "sessions" / "notes.json").write_text('{"sequence": 1}')
    with opened(data) as store:
        store.rebuild()
    assert theirs.exists()


def test_long_work_reports_its_progress(data):
    stages = set()
    with opened(data) as store:
        store.rebuild(lambda stage, done, total: stages.add(stage))
    assert {"building sessions.db", "writing snapshots"} <= stages


@pytest.mark.parametrize(
    "harm",
    [
        garble,
        lambda log, name: tamper(log, "DELETE FROM events WHERE number = 2 AND stream = ?", name),
    ],
)
def test_a_damaged_session_is_named_spares_the_others_and_can_be_deleted(world, harm):
    write(world.paths.log, bad=conversation(), good=conversation(answer="intact"))
    harm(world.paths.log, "bad")
    world.run("hub", "start")
    assert {row["sessionId"] for row in world.json("history")} == {"bad", "good"}
    assert "intact" in world.run("history", "show", "good").stdout
    assert "clined verify" in world.run("history", "show", "bad", status=1).stderr
    assert "clined history delete bad" in world.run("verify", status=1).stdout
    world.run("history", "delete", "bad")
    assert world.json("verify")["ok"]
    assert [row["sessionId"] for row in world.json("history")] == ["good"]
