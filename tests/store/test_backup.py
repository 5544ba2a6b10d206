"""Backup and restore."""

import contextlib
import os
import stat
from pathlib import Path

import pytest

from clined.core.errors import DamagedLogError
from clined.core.events.log import STREAM
from clined.core.events.run import Noticed
from clined.core.events.session import SessionErased
from clined.core.ids import iso, now_ms
from clined.store import backup, layout
from clined.store.log import Log
from clined.store.progress import unwatched
from clined.store.restore import Cut, restore
from tests.store.making import conversation, garble, holders, write
from tests.support.model import held, say, shell
from tests.support.world import until


def rows(path):
    with contextlib.closing(backup.open_backup(Path(path))) as db:
        return db.execute("SELECT * FROM events").fetchall()


@pytest.fixture
def log(tmp_path):
    write(tmp_path / "data" / layout.LOG, one=conversation(output="x" * 9_000_000))
    with contextlib.closing(Log(tmp_path / "data" / layout.LOG)) as opened:
        yield opened


def test_a_backup_is_of_one_moment_and_holds_no_writer_up(log, tmp_path):
    before = rows(log.path)

    def meanwhile(stage, done, total):
        assert not (tmp_path / "copy.db").exists()
        write(log.path, other=[Noticed(stage)])

    backup.back_up(log, tmp_path / "copy.db", meanwhile)
    assert rows(tmp_path / "copy.db") == before
    assert Noticed("copying the log") in [record.event for record in log.read("other")]
    assert sorted(os.listdir(tmp_path)) == ["copy.db", "data"]
    assert stat.S_IMODE((tmp_path / "copy.db").stat().st_mode) == 0o600


def test_rotation_removes_only_older_backups_of_the_same_log(log, tmp_path):
    folder = tmp_path / "backups"
    foreign = backup.back_up_into(log, folder, "other", None, unwatched).path
    (notes := folder / "notes.db").touch()
    (folder / ".clined-key.partial").write_text("left by a backup that was killed")
    made = [backup.back_up_into(log, folder, "key", 2, unwatched).path for _ in range(3)]
    assert set(map(str, folder.iterdir())) == {foreign, str(notes), *made[1:]}


def test_a_damaged_log_never_displaces_a_good_backup(log, tmp_path):
    good = backup.back_up_into(log, tmp_path / "backups", "key", 1, unwatched).path
    garble(log.path, "one")
    with pytest.raises(DamagedLogError, match="event 5 of one"):
        backup.back_up_into(log, tmp_path / "backups", "key", 1, unwatched)
    assert list(map(str, (tmp_path / "backups").iterdir())) == [good]


def test_backup_refuses_what_would_lose_something(world, tmp_path):
    assert "there is no log" in world.run("backup", tmp_path, status=2).stderr
    write(world.paths.log, one=conversation())
    (notes := tmp_path / "notes.txt").write_text("mine")
    write(tmp_path / "another.db", theirs=conversation())
    for target in (notes, world.paths.log, tmp_path / "another.db"):
        world.run("backup", target, status=2)
    assert notes.read_text() == "mine"


def test_a_backup_under_load_restores_to_the_same_transcripts_on_an_empty_machine(world, tmp_path):
    done = world.json(*world.scripted(shell("echo one"), say("first")), "go")["sessionId"]
    endless = world.scripted(*(shell(f"echo {n} >> fx") for n in range(900)), say("never"))
    busy = [world.zen(*endless, "work") for _ in range(2)]
    until(lambda: len(world.words("fx")) > 10)
    assert "not a folder" in world.run("backup", tmp_path / "a.db", "--keep", 3, status=2).stderr
    made = world.json("backup", tmp_path / "backups", "--keep", 3)
    assert world.json("verify")["ok"]
    world.run("rebuild")
    world.run("hub", "stop", "--abort")

    elsewhere = ("--data-dir", tmp_path / "empty")
    restored = world.json(*elsewhere, "restore", tmp_path / "backups")
    assert (restored["replaced"], restored["interrupted"]) == (None, busy)
    assert world.json(*elsewhere, "verify")["ok"]
    assert world.json("verify")["ok"]
    with (
        contextlib.closing(Log(world.paths.log)) as old,
        contextlib.closing(Log(tmp_path / "empty" / layout.LOG)) as new,
    ):
        assert new.transcript(done).messages == old.transcript(done).messages
        for session in busy:
            then = old.transcript(session, made["lastSequence"]).messages
            assert len(then) > 1
            assert new.transcript(session).messages[: len(then)] == then


def test_restore_stops_the_hub_keeps_the_old_log_and_restarts_nothing(world, tmp_path):
    session = world.zen(*world.scripted(held(), say("went on")), "work")
    until(lambda: world.words("fx"))
    world.run("send", session, "queued")
    world.run("backup", tmp_path / "copy.db")
    later = world.json(*world.scripted(say("afterwards")), "go")["sessionId"]

    restored = world.json("restore", tmp_path / "copy.db")
    assert not world.json("hub", "status")["running"]
    assert later in {row[1] for row in rows(restored["replaced"])}
    assert not holders(world.paths.sessions, "afterwards")
    assert not holders(world.paths.runtime, "ANTHROPIC")
    assert [event.kind for event in world.events(STREAM)] == ["log.restored"]
    world.run("hub", "start")
    assert world.json("ps") == []
    assert [end.reason for end in world.events(session, "run.ended")] == ["interrupted"]
    assert world.json("--id", session, "go on")["text"] == "went on"
    assert world.words("fx") == ["start"]


def test_a_refused_restore_changes_nothing(world, tmp_path):
    write(world.paths.log, one=conversation())
    good, torn, garbled, text = (tmp_path / name for name in ("good", "torn", "garbled", "text"))
    world.run("backup", good)
    torn.write_bytes(good.read_bytes()[:-4096])
    garbled.write_bytes(good.read_bytes().replace(b"an answer", b"an anSwer"))
    text.write_text("hello")
    before = rows(world.paths.log)
    world.run("hub", "start")
    for arguments in ([torn], [garbled], [text], [tmp_path], [good, "--until", "5"]):
        refused = world.run("restore", *arguments, status=None)
        assert (bool(refused.returncode), len(refused.stderr.splitlines())) == (True, 1)
    assert world.json("hub", "status")["running"]
    with contextlib.closing(Log(world.paths.log)):
        assert "another clined process" in world.run("restore", good, status=1).stderr
    assert rows(world.paths.log) == before
    assert not (world.paths.data / "restoring").exists()


def test_restore_until_a_time_replaces_a_log_that_is_ruined(world, tmp_path):
    write(world.paths.log, now_ms() - 7_200_000, early=conversation())
    write(world.paths.log, late=conversation())
    world.run("backup", tmp_path / "copy.db")
    world.paths.log.write_text("ruined" * 999)
    assert "clined restore" in world.run("history", status=1).stderr
    world.run("restore", tmp_path / "copy.db", "--until", iso(now_ms() - 3_600_000))
    assert [row["sessionId"] for row in world.json("history")] == ["early"]


def test_a_log_can_be_cut_at_any_event_and_no_sequence_comes_twice(tmp_path, monkeypatch):
    source = tmp_path / "source.db"
    records = write(source, one=conversation(), erased=[SessionErased()])
    monkeypatch.setattr("time.time_ns", lambda: 10**9)
    for kept, record in enumerate(records[:-1], 1):
        data = tmp_path / f"{kept}"
        restore(source, data, Cut(record.sequence), unwatched, lambda: None)
        with contextlib.closing(Log(data / layout.LOG)) as log:
            transcript, now = log.transcript("one"), list(log.read(None, transient=True))
        assert now[: kept + 1] == [*records[:kept], records[-1]]
        assert not transcript.session.busy
        assert "not run," not in str(transcript.messages)
        assert now[kept + 1].sequence > records[-1].sequence


def test_new_events_come_after_those_of_the_replaced_log(tmp_path, monkeypatch):
    source, data = tmp_path / "source.db", tmp_path / "data"
    cut = write(source, one=conversation())[5].sequence
    replaced = write(data / layout.LOG, two=conversation())[-1].sequence
    monkeypatch.setattr("time.time_ns", lambda: 10**9)
    restore(source, data, Cut(cut), unwatched, lambda: None)
    assert min(row[0] for row in rows(data / layout.LOG) if row[0] > cut) > replaced


def test_what_came_before_the_damage_can_be_saved_from_the_log_itself(world):
    last = write(world.paths.log, good=conversation())[-1].sequence
    write(world.paths.log, bad=conversation())
    garble(world.paths.log, "bad")
    world.run("restore", world.paths.log, "--until", last)
    assert [row["sessionId"] for row in world.json("history")] == ["good"]
