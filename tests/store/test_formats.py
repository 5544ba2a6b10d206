import contextlib
import shutil
from pathlib import Path

import apsw
import pytest

from clined.core.errors import StoreError
from clined.store import layout
from clined.store.log import Log
from clined.store.migrations import FORMAT_VERSION
from clined.store.progress import unwatched
from clined.store.projections import Projections
from clined.store.verify import problems
from tests.store.making import conversation, tamper, write


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_log_of_each_format_opens_whole(tmp_path, version):
    (tmp_path / layout.LOG).parent.mkdir()
    shutil.copy(Path(__file__).with_name("formats") / f"{version}.db", tmp_path / layout.LOG)
    with contextlib.closing(Projections(tmp_path)) as store:
        assert len(list(store.log.read(None, transient=True))) == 23
        assert {s.id: (s.title, s.status) for s in store.index.newest(9)} == {
            "done": ("Counting", "completed"),
            "waiting": ("edit the notes", "pending"),
        }
        assert store.log.transcript("done").messages[-1].blocks[0].text == "There are 3."
        totals = store.ledger.totals(["schedule"], 0, 2**62, str)
        assert [(key, used.cost) for (key,), used in totals] == [(None, 1), ("nightly", 2)]
        store.catch_up()
        assert not list(problems(store, unwatched))


def test_a_newer_format_is_refused_untouched_even_with_its_wal(world, tmp_path):
    newer, log = tmp_path / "events.db", world.paths.log
    write(newer, one=conversation())
    log.parent.mkdir(parents=True)
    with contextlib.closing(apsw.Connection(str(newer))) as db:
        db.pragma("user_version", FORMAT_VERSION + 1)
        before = {name: (tmp_path / name).read_bytes() for name in ("events.db", "events.db-wal")}
    for name, content in before.items():
        log.with_name(name).write_bytes(content)
    for command in (["history"], ["hub", "start"], ["rebuild"], ["restore", newer]):
        [complaint] = world.run(*command, status=1).stderr.splitlines()
        assert "upgrade clined" in complaint
    assert before == {name: log.with_name(name).read_bytes() for name in before}


def test_another_programs_database_is_refused_untouched(tmp_path):
    tamper(path := tmp_path / "events.db", "CREATE TABLE theirs (x)")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="not a clined log"):
        Log(path)
    assert path.read_bytes() == before
