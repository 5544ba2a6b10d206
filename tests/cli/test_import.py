import codecs
import contextlib
import json
import os
import subprocess
import sys

import pytest

from clined.core import notices
from clined.core.ids import iso
from clined.core.teams.state import next_id
from clined.store.log import Log
from clined.store.projections import Projections
from tests.store.making import holders
from tests.support.cline_home import THEN, ClineHome, assistant, result, use, user
from tests.support.model import MODEL, say
from tests.support.world import until


@pytest.fixture
def cline(world, tmp_path):
    with contextlib.closing(ClineHome(tmp_path / "cline" / "data", world.workspace)) as home:
        yield home


def imported(world, cline, *flags, **options):
    return world.json("import", cline.data.parent, *flags, **options)


def reasons(report):
    return {skip["id"]: skip["reason"] for skip in report["skipped"]}


def contents(folder):
    """From another process: reading here would drop SQLite's locks on the files."""
    command = ["find", folder, "-type", "f", "-exec", "cksum", "{}", "+"]
    return sorted(subprocess.check_output(command).splitlines())


def test_sessions_keep_their_times_titles_models_costs_and_endings(world, cline):
    total = {"usage": {"inputTokens": 200, "outputTokens": 30, "totalCost": 0.3}}
    cline.session("root", metadata={"title": "A title"} | total)
    cline.session("root__agent", parent="root", agent_id="helper")
    shown = assistant("out of credit") | {"metadata": {"displayOnly": True, "displayRole": "error"}}
    cline.session("failed", user("Try it", "plan"), shown, status="failed", provider="cline")
    cline.session("cancelled", user("Stop"), status="cancelled", listed=False)
    cline.session("killed", user("Go"), assistant(use("a")), status="running", pid=2**22 + 1)

    report = imported(world, cline)

    assert (len(report["sessions"]), report["children"]) == (4, ["root__agent"])
    rows = {row["sessionId"]: row for row in world.json("history")}
    root, failed = rows["root"], rows["failed"]
    assert (root["title"], root["model"], root["prompt"]) == ("A title", MODEL, "prompt of root")
    assert (root["startedAt"], root["endedAt"]) == (iso(THEN), iso(THEN + 60_000))
    assert (root["usage"]["totalCost"], root["aggregateUsage"]["totalCost"]) == (0.3, 0.55)
    assert (failed["provider"], failed["metadata"]["mode"]) == ("cline", "plan")
    ends = {name: world.events(name, "run.ended")[-1] for name in report["sessions"]}
    assert {name: end.reason for name, end in ends.items()} == {
        "root": "completed",
        "failed": "error",
        "cancelled": "aborted",
        "killed": "interrupted",
    }
    assert ends["failed"].text == "out of credit"
    [day] = world.json("usage")["rows"]
    assert (day["day"], day["totalCost"]) == ("2025-06-15", 0.8)
    assert world.json("verify")["ok"]
    assert not world.paths.record.exists()
    with contextlib.closing(Log(world.paths.log)) as log:
        assert notices.of_session(ends["failed"], log.session("failed"), "failed") is None


def test_a_ragged_session_is_continued_on_a_hub_that_was_running(shared, tmp_path):
    image = {"type": "image", "data": "aGk=", "mediaType": "image/png"}
    with contextlib.closing(ClineHome(tmp_path / "data", shared.workspace)) as cline:
        cline.session(
            "ragged",
            user("Look at it"),
            user("[SYSTEM] A reminder.", mode=None),
            assistant({"type": "thinking", "thinking": "Unsigned."}, " ", use("a"), use("b")),
            result("b", [{"query": "cat", "result": "half \ud83d", "success": True}, image]),
            result("a", '{"query":"edit","result":"Edited","success":true}'),
            result("never-called", "stray"),
            assistant(use("cut-off", commands=["touch again"])),
            user("Are you there?"),
            assistant(use("last", commands=["touch again"])),
            status="running",
        )
        imported(shared, cline)
    shared.model.first = [say("Here.")]

    assert shared.json("--id", "ragged", "Go on")["text"] == "Here."

    request = json.dumps(shared.model.requests[0]["messages"])
    assert "user_input" not in request
    assert '"media_type": "image/png"' in request
    assert "half ?" in request
    assert "Edited" in request
    assert request.count("No result was recorded.") == 2
    assert not (shared.workspace / "again").exists()


def test_the_source_is_only_read_and_rows_in_a_live_wal_are_seen(world, cline):
    cline.session("at-rest")
    cline.schedule("sched_at-rest")
    cline.close()
    before = contents(cline.data)
    assert imported(world, cline)["sessions"] == ["at-rest"]
    assert contents(cline.data) == before

    cline.session("at-rest__live", parent="gone")
    cline.schedule("sched_live")
    before = contents(cline.data)
    assert sum(line.endswith(b"-wal") for line in before) == 2
    report = imported(world, cline)
    assert (report["sessions"], report["schedules"]) == (["at-rest__live"], ["sched_live"])
    assert contents(cline.data) == before


def test_a_repeat_adds_nothing_and_what_was_deleted_stays_deleted(world):
    with contextlib.closing(ClineHome(world.paths.data, world.workspace)) as cline:
        for name in ("kept", "deleted", "grown"):
            cline.session(name, listed=name != "grown")
        cline.session("child", parent="kept")
        cline.schedule("sched_kept")
        cline.schedule("sched_deleted")
        assert world.run("import", "--dry-run").stdout.startswith(
            "Would import 3 sessions, 1 child"
        )
        assert len(world.json("import")["sessions"]) == 3
        world.run("history", "delete", "deleted")
        world.run("history", "delete", "child")
        world.run("schedule", "delete", "sched_deleted")
        cline.session("grown", ended_at=iso(THEN + 99_000))
    with contextlib.closing(Log(world.paths.log)) as log:
        head, report = log.head(), world.json("import")
        assert log.head() == head
    assert report["alreadyImported"] == 2
    assert reasons(report) == {
        "deleted": "it was deleted here",
        "sched_deleted": "it was deleted here",
        "grown": "it went on in Cline after it was imported",
    }


def test_an_import_that_was_killed_is_finished_by_the_next(world, cline):
    cline.session("first")
    cline.session("second")
    stalling = cline.session("second__child", parent="second")
    transcript = stalling.read_text()
    stalling.unlink()
    os.mkfifo(stalling)
    process = world.spawn("import", cline.data)
    until(lambda: world.paths.log.exists() and world.events("first"))
    assert "another import" in world.run("import", cline.data, status=1).stderr
    process.kill()
    process.wait()
    assert not world.events("second")
    stalling.unlink()
    stalling.write_text(transcript)

    report = imported(world, cline)

    assert (report["sessions"], report["children"]) == (["second"], ["second__child"])
    assert len(world.events("first", "run.ended")) == 1


def test_what_cannot_come_is_reported_and_the_rest_comes(world, cline):
    marked = cline.session("marked")
    marked.write_bytes(codecs.BOM_UTF8 + marked.read_bytes())
    cline.session("cut").write_text('{"messages": [')
    cline.session("cut__child", parent="cut")
    cline.session("lost").unlink()
    cline.session("bad:id")
    cline.session("odd", {"role": "narrator", "content": "?"})
    (cline.data / "db" / "cron.db").write_text("not a database, though it is long enough" * 9)
    command = [sys.executable, "-c", "input('cline')"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as running:
        cline.session("running", status="running", pid=running.pid)
        report = imported(world, cline, status=1)
        running.kill()

    assert report["sessions"] == ["marked"]
    found = reasons(report)
    cron = str(cline.data / "db" / "cron.db")
    assert found.keys() == {"cut", "cut__child", "lost", "bad:id", "odd", "running", cron}
    assert "lost.messages.json" in found["lost"]
    assert "running in Cline" in found["running"]
    assert "nothing of Cline's" in world.run("import", world.workspace, status=2).stderr


def test_no_key_is_imported(world, cline):
    keys = [f"secret-0123456789abcdefgh-{kind}" for kind in ("key", "oauth", "mcp", "env", "bot")]
    settings = {"apiKey": keys[0], "auth": {"refreshToken": keys[1]}}
    (cline.data / "settings").mkdir()
    for name, document in {
        "providers.json": {"providers": {"x": {"settings": settings, "tokenSource": "migration"}}},
        "cline_mcp_settings.json": {"mcpServers": {"x": {"command": "x", "args": [keys[2]]}}},
    }.items():
        (cline.data / "settings" / name).write_text(json.dumps(document))
    said = " ".join(["migration", *keys[:4]])
    cline.session("s", user(said), assistant(use("a")), result("a", said), metadata={"title": said})
    delivery = {"threadId": "slack:C000", "bindingKey": "slack:C000", "botToken": keys[4]}
    cline.schedule("sched_s", prompt=said, metadata_json={"delivery": delivery, "token": keys[4]})

    imported(world, cline, env={"DEPLOY_TOKEN": keys[3]})

    assert world.events("s", "tool.finished")[0].output == "migration" + " [masked]" * 4
    [saved] = world.events("schedule:definitions")
    assert saved.schedule.metadata == {"delivery": {"threadId": "slack:C000"}, "token": "[masked]"}
    assert not holders(world.paths.home, "secret-0123")


def test_schedules_come_paused_and_all_comes_under_the_guards_of_the_settings(world, cline):
    world.write_settings("clined.toml", "[run]\nsandbox = true\n")
    cline.session("asking", metadata={"autoApproveTools": False, "scheduleId": "sched_a"})
    cline.schedule("sched_a", mode="plan", timeout_seconds=600, max_parallel=2, tags_json=["x"])
    once = {"__hubScheduleRunAt": THEN, "__hubScheduleCwd": "/gone/src"}
    cline.schedule("sched_once", schedule_expr=None, workspace_root="/gone", metadata_json=once)
    cline.schedule("sched_removed", removed=1)
    cline.schedule("sched_wrong", schedule_expr="whenever")
    cline.schedule("nightly.cron.md", source="file")

    assert reasons(imported(world, cline, status=1)).keys() == {"sched_wrong", "nightly.cron.md"}

    a, once = (event.schedule for event in world.events("schedule:definitions"))
    assert (a.enabled, a.cron_pattern, a.timezone) == (False, "0 23 * * MON-FRI", "Europe/Berlin")
    assert (a.created_at, a.max_parallel, a.tags) == (THEN, 2, ("x",))
    assert (a.spec.mode, a.spec.timeout, a.spec.sandbox) == ("plan", 600, True)
    assert (once.enabled, once.run_at, once.spec.cwd) == (False, THEN, "/gone/src")
    [created] = world.events("asking", "session.created")
    assert (created.spec.sandbox, created.spec.auto_approve) == (True, False)
    assert created.schedule_id == "sched_a"


def test_a_team_comes_with_its_board_and_no_open_run(world, cline):
    at = iso(THEN + 5000)
    cline.session("boss", team_name="team-x")
    cline.session("boss__coder", parent="boss", agent_id="coder")
    task = {"title": "Write", "createdAt": at, "updatedAt": at, "createdBy": "boss"}
    letter = {"fromAgentId": "boss", "toAgentId": "coder", "subject": "Hi", "body": "Be brief."}
    part = {"outcomeId": "out_0001", "section": "a", "sourceAgentId": "coder", "content": "Text"}
    cline.team(
        "boss",
        [{"agentId": "coder", "description": "You code.", "status": "running"}],
        tasks=[task | {"id": "task_0002", "status": "completed", "dependsOn": ["task_0001"]}],
        runs=[{"id": "run_00001", "agentId": "coder", "status": "running", "message": "Write"}],
        mailbox=[letter | {"id": "msg_00001", "sentAt": at, "readAt": at}],
        mission_log=[{"id": "log_1", "ts": at, "agentId": "boss", "kind": "done", "summary": "Ok"}],
        outcomes=[{"id": "out_0001", "title": "Report", "createdAt": at, "finalizedAt": at}],
        outcome_fragments=[
            part | {"id": "frag_00001", "status": "rejected", "createdAt": at, "reviewedAt": at}
        ],
    )

    assert imported(world, cline)["teams"] == ["boss"]

    with contextlib.closing(Projections(world.paths.data)) as projections:
        team = projections.teams.get("boss")
    coder, task = team.members["coder"], team.tasks["task_0002"]
    assert (coder.status, coder.session_id, coder.role_prompt) == (
        "idle",
        "boss__coder",
        "You code.",
    )
    assert (task.status, task.created_by, team.blockers(task)) == ("completed", "lead", [])
    assert next_id("task", team.tasks, 4) == "task_0003"
    assert team.runs["run_00001"].status == "interrupted"
    assert team.mail["msg_00001"].read_at == THEN + 5000
    assert team.log["log_1"].agent_id == "lead"
    assert team.outcomes["out_0001"].status == "finalized"
    assert team.fragments["frag_00001"].status == "rejected"
