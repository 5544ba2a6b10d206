"""Searching, exporting, updating and forking."""

import contextlib
import json
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clined.store import layout
from clined.store.projections import Projections
from tests.store.making import conversation, write
from tests.support.model import held, say, shell
from tests.support.world import until


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    data = tmp_path_factory.mktemp("search")
    write(
        data / layout.LOG,
        first=conversation("Migrate the café schema", "It is NOT done", "pytest -k test_login"),
        second=conversation("数据库迁移失败", "the schema", output="unindexed", workspace="/b"),
    )
    with contextlib.closing(Projections(data)) as store:
        yield store.search


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("schema", [("second", "assistant"), ("first", "user")]),
        ("CAFE migr", [("first", "user")]),
        ("test_login", [("first", "command")]),
        ('NOT "done', [("first", "assistant")]),
        ("pytest - k", [("first", "command")]),
        ("迁移", [("second", "user")]),
        ("schema absent", []),
        ("unindexed", []),
        ("*", []),
    ],
)
def test_search_finds_prompts_answers_and_commands(search, query, expected):
    assert [(hit.session_id, hit.role) for hit in search.find(query, 9)] == expected


def test_search_gives_a_session_once_and_heeds_limit_and_workspace(search):
    assert [hit.session_id for hit in search.find("the", 9)] == ["second", "first"]
    assert [hit.session_id for hit in search.find("schema", 1)] == ["second"]
    assert [hit.session_id for hit in search.find("schema", 1, "/project")] == ["first"]
    assert search.find("迁移", 1)[0].snippet == "数据库迁移失败"


@given(st.text() | st.text("\"'*:^(){}+-,\0 NEAROTD"))
def test_any_text_is_a_valid_query(search, text):
    assert {hit.session_id for hit in search.find(text, 9)} <= {"first", "second"}


def test_update_and_search_with_clines_flags_and_wire_command(world):
    write(world.paths.log, one=conversation())
    flags = ("--title", "Zebra", "--prompt", "shown", "--metadata", '{"ticket": 7}')
    world.run("history", "update", "--session-id", "one", *flags)
    [row] = world.json("history")
    assert (row["title"], row["prompt"], row["metadata"]["ticket"]) == ("Zebra", "shown", 7)
    assert "Zebra" in world.run("history", "search", "zebra").stdout
    [hit] = world.wire().call("session.search", query="answer", workspaceRoot="/project")["hits"]
    assert (hit["sessionId"], hit["title"], hit["snippet"]) == ("one", "Zebra", "an answer")
    for wrong in (["one"], ["--title", "x"], ["one", "--metadata", "[]"]):
        world.run("history", "update", *wrong, status=2)


def test_an_export_keeps_markup_as_text(world):
    markup = "<script>alert(1)</script> ``` ![x](x.png)"
    write(world.paths.log, one=conversation(markup, markup, markup, markup))
    for name in ("page.html", "notes.MD", "data.json"):
        world.run("history", "export", "one", "-o", name)

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((world.workspace / "page.html").read_text())
    assert "script" not in tags
    assert sum(markup in text for text in texts) == 6  # the title twice, and each message
    outside, *_ = parts = (world.workspace / "notes.MD").read_text().split("````")
    assert [markup in part for part in parts] == [False, *[True, False] * 4]
    assert "\\<script\\>" in outside
    document = json.loads((world.workspace / "data.json").read_text())
    assert document == world.json("history", "export", "one")
    assert document["messages"][0]["content"] == [{"type": "text", "text": markup}]


def test_a_fork_goes_on_alone_when_its_origin_is_erased(world):
    flags = world.scripted(shell("seq 200000"), say("first"), say("second"))
    origin = world.json(*flags, "count")["sessionId"]
    fork = world.run("fork", origin).stdout.strip()
    world.run("history", "delete", origin)
    [saved] = world.paths.output(fork).iterdir()
    assert str(saved) in world.run("history", "export", fork).stdout
    assert world.json("--id", fork, "again")["text"] == "second"
    assert world.json("verify")["ok"]


def test_a_fork_in_mid_call_is_a_valid_history_and_repeats_nothing(shared, model):
    model.script = [held(), say("forked")]
    origin = shared.zen("work")
    until(lambda: shared.words("fx"))
    [hit] = [h for h in shared.json("history", "search", "fx") if h["sessionId"] == origin]
    (shared.workspace / "go").touch()
    shared.run("wait", origin)
    fork = shared.json("fork", origin, "--at", hit["sequence"])["sessionId"]
    assert shared.json("--id", fork, "go on")["text"] == "forked"
    assert model.results() == ["No result was recorded."]
    assert shared.words("fx") == ["start", "end"]
    shared.run("fork", origin, "--at", 1, status=2)


def test_a_fork_that_is_sent_again_is_made_once_and_overwrites_nothing(world):
    (scratch := world.paths.output("one") / "tmp").mkdir(parents=True)
    write(world.paths.log, one=conversation(output=str(scratch)), two=conversation())
    wire = world.wire()
    for _ in range(2):
        wire.call("session.fork", "one", newSessionId="copy")
    assert len(world.events("copy", "message.added")) == 4
    assert wire.error("session.fork", "one", newSessionId="two") == "invalid_request"
