import contextlib
import json
import os
import signal
import threading

import apsw

from clined.store import layout
from clined.store.log import Log
from clined.store.teams import Teams
from tests.support.cast import (
    WAIT,
    calls,
    cast,
    children,
    heard,
    hire,
    mail,
    reasons,
    requests_of,
    start,
    task,
    tools_of,
)
from tests.support.model import KEY, Failure, call, say, shell
from tests.support.world import alive, until

SLEEP = shell("echo $$ >> pids; exec sleep 300")


def dump(path):
    with contextlib.closing(apsw.Connection(str(path))) as db:
        tables = db.execute("SELECT name FROM sqlite_schema WHERE name GLOB 'team*'").fetchall()
        return {name: sorted(db.execute(f"SELECT * FROM {name}")) for (name,) in tables}


def statuses(team, part):
    return [item["status"] for item in team[part]]


def test_a_board_is_finished_while_the_hub_and_a_teammate_are_killed(world, tmp_path):
    def claim(number):
        return task("claim", taskId=f"task_000{number}")

    def complete(number):
        return task("complete", taskId=f"task_000{number}", summary="done")

    def last(body):
        """Waits for mail from both of the others, and only then takes its task."""
        seen = json.dumps(body["messages"])
        if "a-finished" in seen and "b-finished" in seen and "task_0003" not in seen:
            return calls(claim(3), complete(3), mail("lead", "c-finished"))
        return say("nothing to do now")

    hold = "touch waiting; until [ -e go ]; do sleep 0.05; done"
    cast(
        world.model,
        lead=[
            calls(
                *map(hire, "abc"),
                task("create", title="one"),
                task("create", title="two"),
                task("create", title="three", dependsOn=["task_0001", "task_0002"]),
            ),
            calls(*map(start, "abc")),
        ],
        a=[calls(claim(1)), SLEEP, calls(complete(1), mail("c", "a-finished"))],
        b=[
            shell("until [ -e pids ]; do sleep 0.05; done"),
            calls(claim(1), claim(2)),
            shell(hold),
            calls(complete(2), mail("c", "b-finished")),
        ],
        c=last,
    )
    session = world.zen("/team build it")
    until((world.workspace / "waiting").exists)
    a, b, c = children(world, session)
    spoke = world.spoke(a)
    os.kill(world.record()["pid"], signal.SIGKILL)
    spoke.kill()
    (world.workspace / "go").touch()
    world.run("wait", session)

    team = world.json("team", session)
    assert [(t["status"], t["assignee"]) for t in team["tasks"]] == [
        ("completed", n) for n in "abc"
    ]
    claims = [e for e in world.events(session, "team.task_moved") if e.status == "in_progress"]
    assert [e.task_id for e in claims] == ["task_0001", "task_0002", "task_0003"]
    assert "task_0001 belongs to a" in heard(world.model, "b")
    assert set(children(world, session)) == {a, b, c}
    assert len(world.words("pids")) == 1
    for reader, text in (("c", "a-finished"), ("c", "b-finished"), ("lead", "c-finished")):
        assert heard(world.model, reader).count(text) == 1
    for run in team["runs"]:
        assert heard(world.model, "lead").count(f"Team run {run['id']}") == 1
    assert all(letter["readAt"] for letter in team["mail"])

    with (
        contextlib.closing(Log(world.paths.log)) as log,
        contextlib.closing(Teams(tmp_path / "rebuilt.db", log)) as rebuilt,
    ):
        rebuilt.catch_up()
    kept = dump(world.paths.data / layout.TEAMS)
    assert kept == dump(tmp_path / "rebuilt.db")
    assert len(kept["team_tasks"]) == 3

    world.wire().call("session.delete", session)
    assert not any(dump(world.paths.data / layout.TEAMS).values())


def test_a_team_outlives_a_reboot_and_is_there_for_the_next_prompt(world):
    world.run("auth", "anthropic", "-k", KEY, "-b", world.model.url)
    cast(
        world.model,
        lead=[calls(hire("a"), start("a", "sync")), say("first"), calls(start("a", "sync"))],
        a=[SLEEP, say("the word is quince")],
    )
    session = world.zen("/team go")
    until(lambda: world.words("pids"))
    world.home.kill_everything()
    assert world.json("wait", session)["text"] == "first"
    assert "quince" in heard(world.model, "lead")
    world.home.kill_everything()
    world.run("--id", session, "once more")
    assert "quince" in json.dumps(requests_of(world.model, "a")[-1])
    assert len(set(children(world, session))) == 1


def test_the_team_tools_follow_the_first_teammate_and_progress_goes_over_the_wire(shared):
    log = call("team_mission_log", kind="decision", summary="chose \x1b[31mSQLite")
    cast(shared.model, lead=[calls(hire("a")), calls(start("a", "sync"))], a=[log])
    wire = shared.wire()
    session = wire.create(shared.creation())
    wire.call("run.start", session, input="go on")
    assert {t for t in tools_of(shared.model, "lead", 0) if "team" in t} == {"team_spawn_teammate"}
    assert len({t for t in tools_of(shared.model, "lead") if "team" in t}) == 18
    assert "team_task" in (own := tools_of(shared.model, "a"))
    assert not own & {"spawn_agent", "team_spawn_teammate", "team_run_task"}

    progress = [e["payload"] for e in wire.events if e["event"] == "team.progress"]
    assert [p["lastEvent"]["eventType"] for p in progress] == [
        *("teammate_spawned", "run_queued", "run_started", "team_mission_log", "run_completed")
    ]
    assert progress[2]["summary"]["members"]["byStatus"]["running"] == 1
    assert progress[-1]["summary"]["runs"]["byStatus"]["completed"] == 1
    [child] = children(shared, session)
    assert "decision  a       chose SQLite" in shared.run("team", child).stdout
    assert "[a] team_mission_log" in shared.run("attach", session).stdout


def test_a_teammate_whose_model_fails_is_reported_as_failed_and_frees_its_task(shared):
    setup = calls(hire("a"), task("create", title="one", assignee="a"), start("a", "sync"))
    cast(shared.model, lead=[setup, calls(start("a"))], a=[Failure(401, "key revoked")])
    session = shared.json("/team go")["sessionId"]
    assert "key revoked" in shared.events(session, "tool.finished")[2].error
    assert "run_00002 of a: failed" in heard(shared.model, "lead")
    team = shared.json("team", session)
    assert all("key revoked" in run["error"] for run in team["runs"])
    assert (statuses(team, "runs"), statuses(team, "tasks")) == (["failed"] * 2, ["blocked"])


def test_an_open_task_does_not_keep_the_lead_going(shared):
    cast(shared.model, lead=[calls(task("create", title="left open"))])
    assert shared.json("/team go")["iterations"] == 2


def test_awaiting_gives_each_report_once(shared):
    gate = threading.Event()
    cast(
        shared.model,
        lead=[calls(hire("a"), hire("b"), start("a"), start("b")), WAIT],
        b=[say("b is done", gate=gate)],
    )
    session = shared.zen("/team go")
    until(lambda: shared.events(session, "team.run_ended"))
    until(lambda: any(e.name == "team_await_runs" for e in shared.events(session, "tool.started")))
    gate.set()
    shared.run("wait", session)
    assert [heard(shared.model, "lead").count(f"{name} is done") for name in "ab"] == [1, 1]


def test_mail_wakes_a_lead_that_waits_and_it_can_cancel_a_run(shared):
    def lead(body):
        seen = json.dumps(body["messages"])
        if '"name": "team_run_task"' not in seen:
            return calls(hire("a"), start("a"))
        if "stuck" not in seen:
            return WAIT
        until(lambda: shared.words("pids"))
        return say("ok") if "cancelled" in seen else call("team_cancel_run", runId="run_00001")

    cast(shared.model, lead=lead, a=[calls(mail("lead", "stuck")), SLEEP])
    session = shared.json("/team go")["sessionId"]
    until(lambda: not alive(shared.words("pids")[0]))
    assert statuses(shared.json("team", session), "runs") == ["cancelled"]


def test_an_abort_starts_no_new_run_and_keeps_unread_mail_for_the_next(shared):
    cast(
        shared.model,
        lead=[calls(hire("a"), start("a", "sync"), start("a"))],
        a=[calls(mail("lead", "keep this")), SLEEP],
    )
    session = shared.zen("/team go")
    [pid] = until(lambda: shared.words("pids"))
    shared.wire().call("run.abort", session)  # which leaves the queue as it is
    until(lambda: statuses(shared.json("team", session), "runs") == ["cancelled"] * 2)
    assert not alive(pid)
    assert len(shared.events(session, "run.started")) == 1
    shared.run("--id", session, "go on")
    assert heard(shared.model, "lead").count("keep this") == 1
    assert reasons(shared, session) == ["aborted", "completed"]


def test_a_teammate_in_a_worktree_hands_over_a_branch_and_a_diff(shared):
    shared.git("init", "-q")
    shared.git("commit", "-q", "--allow-empty", "-m", "start")
    cast(
        shared.model,
        lead=[calls(hire("a", worktree=True), start("a", "sync"))],
        a=[call("editor", path="new.txt", new_text="quince\n")],
    )
    session = shared.json("/team go")["sessionId"]
    [member] = shared.json("team", session)["members"]
    assert member["branch"] in (report := heard(shared.model, "lead"))
    assert "+quince" in report
    assert not (shared.workspace / "new.txt").exists()
    shared.git("merge", "-q", member["branch"])
    assert shared.words("new.txt") == ["quince"]


def test_a_team_works_on_the_local_backend(world):
    cast(world.model, lead=[calls(hire("a"), start("a"))], a=[calls(mail("lead", "hello"))])
    session = world.json("--backend", "local", "/team go")["sessionId"]
    assert "hello" in heard(world.model, "lead")
    assert statuses(world.json("team", session), "runs") == ["completed"]
    assert not world.paths.record.exists()
