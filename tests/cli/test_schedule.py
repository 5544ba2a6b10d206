import contextlib
import json
import os
import pty
import shutil
import time
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.model import KEY, MODEL, say, shell
from tests.support.world import until

YEARLY = ("--cron", "0 3 1 1 *")


def create(world, *flags, name="job", **options):
    return world.json("schedule", "create", name, "--prompt", "work", *flags, **options)


def history(world, schedule):
    return world.json("schedule", "history", schedule)


def test_a_schedule_fires_through_a_real_hub_with_its_creators_path(world):
    world.write_settings("providers.json", stored_key())
    world.model.script = [shell('echo "$PATH" >> ran'), say("Digest.")]
    path = f"{os.environ['PATH']}:/opt/creator"
    done = world.run(
        *("schedule", "create", "Nightly PR Review Digest", "--cron", "0 23 * * MON-FRI"),
        *("--prompt", "Review.", "--workspace", world.workspace, "--model", f"anthropic/{MODEL}"),
        env={"PATH": path, "TZ": "Asia/Tokyo"},
        cwd="/",
    )
    assert done.stdout.count("23:00 JST") == 3
    assert "after a reboot" in done.stderr
    wire = world.wire()
    wire.subscribe()
    due = time.time() * 1000 + 500
    wire.call("schedule.update", scheduleId="Nightly PR Review Digest", runAt=int(due))
    execution = wire.expect("schedule.execution_completed")["payload"]
    assert execution["startedAt"] >= int(due)
    assert world.words("ran") == [path]
    assert history(world, execution["scheduleId"][-6:]) == [execution]
    assert KEY.encode() not in b"".join(f.read_bytes() for f in world.paths.log.parent.iterdir())


def stored_key():
    return json.dumps({"providers": {"anthropic": {"settings": {"apiKey": KEY}}}})


def test_a_power_cut_during_a_trigger_sticks_nothing_and_later_failures_show(world):
    script = world.scripted(shell("echo once >> ran; sleep 600"), say("Done."))
    key = create(world, *YEARLY, *script)["scheduleId"]
    world.spawn("schedule", "trigger", key)
    until(lambda: world.words("ran"))
    assert [e["scheduleId"] for e in world.json("schedule", "active")] == [key]
    world.home.kill_everything()
    world.run("hub", "start")
    wire = world.wire()
    wire.subscribe(since=0)
    wire.expect("schedule.execution_completed")
    assert world.words("ran") == ["once"]

    shutil.rmtree(world.workspace)
    wire.call("schedule.update", scheduleId=key, runAt=int(time.time() * 1000))
    failure = wire.expect("schedule.execution_failed")["payload"]
    assert "is not a directory" in world.run("schedule", "executions", key, cwd="/").stdout
    assert (
        wire.call("schedule.get", scheduleId=key)["schedule"]["lastRunAt"] == failure["triggeredAt"]
    )
    stats = wire.call("schedule.stats", scheduleId=key)["stats"]
    assert (stats["totalRuns"], stats["successRate"], stats["lastFailure"]) == (2, 0.5, failure)
    assert "is not a directory" in world.run("schedule", "trigger", key, status=1, cwd="/").stderr


def test_trigger_exits_with_the_runs_status(shared):
    script = shared.scripted(shell("echo x >> ran"), say("All done."))
    key = create(shared, *YEARLY, *script, "--disabled")["scheduleId"]
    assert "All done." in shared.run("schedule", "trigger", key).stdout
    shared.run("schedule", "update", key, "--max-turns", 1)
    execution = shared.json("schedule", "trigger", key, status=3)
    assert (execution["status"], execution["reason"]) == ("failed", "max_turns")
    shared.run("schedule", "update", key, "--auto-approve", "false")
    assert "clined approve" in shared.run("schedule", "trigger", key, status=4).stderr
    assert shared.words("ran") == ["x", "x"]
    shared.run("abort", history(shared, key)[0]["sessionId"])


def test_each_execution_gets_a_worktree_of_its_own(shared):
    shared.git("init")
    shared.git("commit", "--allow-empty", "-m", "Start")
    log = shared.workspace / "places"
    script = shared.scripted(shell(f"pwd >> {log}"), say("Done."))
    key = create(shared, *YEARLY, *script, "--disabled", "--worktree")["scheduleId"]
    for _ in range(2):
        shared.run("schedule", "trigger", key)
    assert len({str(shared.workspace), *shared.words("places")}) == 3


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--cron", "0 0 30 2 *"), "never comes"),
        ((*YEARLY, "--workspace", "missing"), "no directory 'missing'"),
        ((*YEARLY, "--at", "+1h"), "exactly one of"),
        (("--at", "2020-01-01 09:00"), "has passed"),
        (("--at", "soon"), "not a time"),
        ((*YEARLY, "--worktree"), "needs a git repository"),
        ((*YEARLY, "--notify", "json://user:secret@localhost"), "[notify.NAME]"),
        ((*YEARLY, "--address", "elsewhere.invalid:1"), "use --remote"),
        ((*YEARLY, "--memory", "1G"), "not under systemd"),
        (YEARLY, "run `clined auth anthropic`"),
    ],
)
def test_create_checks_everything_first(shared, flags, cause):
    done = shared.run("schedule", "create", "refused", "--prompt", "x", *flags, status=2)
    assert cause in done.stderr
    assert done.stderr.count("\n") == 1
    assert "secret" not in done.stderr
    assert shared.wire().error("schedule.get", scheduleId="refused") == "schedule_command_failed"


def test_with_no_hub_schedules_can_be_managed_and_none_is_started(world):
    script = world.scripted(say("Done."))
    done = world.run("schedule", "create", "a", "--prompt=x", *YEARLY, *script, env={"CI": "1"})
    assert "nothing will fire" in done.stderr
    (world.paths.home / "cron").mkdir()
    (world.paths.home / "cron" / "bad.cron.md").write_text("No front matter.")
    listing = world.run("schedule")
    assert "0 3 1 1 *" in listing.stdout
    assert "nothing will fire" in listing.stderr
    assert "bad.cron.md" in listing.stderr
    assert world.json("schedule", "pause", "a")["enabled"] is False
    assert world.json("schedule", "delete", "a")["deleted"] is True
    assert world.json("schedule", "list", "--address", "127.0.0.1:1") == []
    assert not world.paths.record.exists()


def test_update_and_a_round_trip_keep_all_else(shared):
    (shared.workspace / "sub").mkdir()
    first = create(
        shared,
        *("--at", "2099-07-01 09:00", "--timezone", "Europe/Berlin", "--disabled", "--plan"),
        *("--timeout", 9, "--max-cost", 2, "--tags", "a, b", "--cwd", "sub", "--workspace", "."),
        *("--delivery-adapter", "slack", "--delivery-thread", "7", "--metadata-json", '{"k": 1}'),
        env={"PATH": f"{os.environ['PATH']}:/opt/creator"},
    )
    assert (
        first["runAt"]
        == datetime(2099, 7, 1, 9, tzinfo=ZoneInfo("Europe/Berlin")).timestamp() * 1e3
    )
    assert (first["cwd"], first["mode"]) == (str(shared.workspace / "sub"), "plan")
    key = first["scheduleId"]
    second = shared.json("schedule", "update", key, "--clear-timeout", "--delivery-thread", "8")
    assert second["metadata"]["delivery"] == {"adapter": "slack", "threadId": "8"}
    assert differing(first, second) == {"timeoutSeconds", "metadata", "updatedAt"}
    shared.run("schedule", "export", key, "--to", "saved.yaml")
    copy = shared.json("schedule", "import", "saved.yaml")
    assert differing(second, copy) == {"scheduleId", "createdAt", "updatedAt"}


def differing(one, other):
    return {name for name in one.keys() | other.keys() if one.get(name) != other.get(name)}


def test_a_client_with_a_workspace_sees_only_its_own(shared):
    wire = shared.wire(workspaceContext={"workspaceRoot": str(shared.workspace)})
    other = shared.wire(workspaceContext={"workspaceRoot": str(shared.home.root)})
    wire.subscribe()
    fields = {"name": "y", "prompt": "hi", "provider": "anthropic", "model": MODEL, "tags": ["t"]}
    made = wire.call("schedule.create", cronPattern="0 3 1 1 *", timezone="UTC", **fields)[
        "schedule"
    ]
    key = made["scheduleId"]
    assert (made["workspaceRoot"], made["mode"]) == (str(shared.workspace), "yolo")
    assert made["modelSelection"] == {"providerId": "anthropic", "modelId": MODEL}
    assert wire.expect("schedule.created")["payload"] == {"schedule": made}
    assert wire.call("schedule.list", tags=["t"])["schedules"] == [made]
    assert [run["scheduleId"] for run in wire.call("schedule.upcoming")["runs"]] == [key]
    assert other.call("schedule.list")["schedules"] == []
    assert other.call("schedule.get", scheduleId=key, allWorkspaces=True)["schedule"] == made

    once = {"cronPattern": "0", "metadata": {"__hubScheduleRunAt": 4102444800000}}
    changed = wire.call("schedule.update", scheduleId=key, tags=None, **once)["schedule"]
    assert changed == changed | once | {"nextRunAt": 4102444800000, "tags": []}
    for bad in ({"cronPattern": "no"}, {"maxParallel": 0}, {"mode": 3}, {"metadata": []}):
        assert wire.error("schedule.update", scheduleId=key, **bad) == "schedule_command_failed"
    request = {"scheduleId": key, "executionId": "crun_sent-twice"}
    execution = wire.call("schedule.trigger", **request)["execution"]
    assert "clined auth" in execution["errorMessage"]
    assert wire.call("schedule.trigger", **request)["execution"] == execution
    assert wire.call("schedule.delete", scheduleId=key)["deleted"]


def test_a_spec_file_is_picked_up_and_an_event_reaches_the_model_as_data(world):
    script = world.scripted(say("First."), say("Second."))
    wire = world.wire()
    wire.subscribe()
    (folder := world.paths.home / "cron" / "events").mkdir(parents=True)
    (folder / "pr.event.md").write_text(
        f"---\nevent: pr.opened\nfilters: {{repo: api}}\nworkspaceRoot: {world.workspace}\n"
        f"modelSelection: {{providerId: script, modelId: {script[-1]}}}\n---\nReview it.\n"
    )
    wire.expect("schedule.created")
    assert "no enabled schedule" in world.run("emit", "pr.opened", '{"repo": "web"}').stderr
    assert "queued" in world.run("emit", "pr.opened", "-", input='{"repo": "api"}').stdout
    session = wire.expect("schedule.execution_completed")["payload"]["sessionId"]
    for duplicate in (False, True):
        reply = world.json("emit", "ci.done", "[1]", "--session", session[-5:], "--key", "k")
        assert reply["duplicate"] == duplicate
    first, second = (event.text for event in world.events(session, "prompt.accepted"))
    assert first.startswith("Review it.\n\nAn event arrived")
    assert '{"event":"ci.done","payload":[1]}' in second
    assert "not valid JSON" in world.run("emit", "x", "{", status=2).stderr
    assert "edit or remove" in world.run("schedule", "delete", "pr", status=2).stderr


def test_a_running_hub_sees_what_a_local_client_stores(shared):
    wire = shared.wire()
    wire.subscribe()
    create(shared, "--at", "+0s", "--backend", "local", *shared.scripted(say("Done.")))
    wire.expect("schedule.execution_completed")


def test_the_menu(world):
    world.write_settings("providers.json", stored_key())
    ours, theirs = pty.openpty()
    with open(ours, "r+b", buffering=0) as terminal:
        process = world.spawn("schedule", stdin=theirs, stdout=theirs, env={"CI": "1"})
        os.close(theirs)
        terminal.write(b"99\n1\nBy menu\n@weekly\nTidy up.\n\nplan\n\npause\n1\n\n")
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert process.wait() == 0
    assert b"Give a number" in shown
    record = world.json("schedule", "get", "By menu")
    assert (record["cronPattern"], record["mode"], record["enabled"]) == ("@weekly", "plan", False)


def test_a_workspaces_code_must_be_trusted_and_is_only_as_it_was(shared):
    (hook := shared.workspace / ".clinerules" / "hooks" / "TaskStart").parent.mkdir(parents=True)
    hook.write_text("#!/bin/sh\n")
    hook.chmod(0o755)
    flags = (*YEARLY, *shared.scripted(say("Done.")), "--workspace", shared.workspace)
    shared.run("schedule", "create", "job", "--prompt=x", *flags, status=4, cwd="/")
    key = create(shared, *flags, "--trust", cwd="/")["scheduleId"]
    shared.run("schedule", "trigger", key)
    hook.write_text("#!/bin/sh\ntrue\n")
    assert "trust" in shared.run("schedule", "trigger", key, status=1).stderr
    shared.run("schedule", "delete", key)


def test_the_creators_policy_stays_and_later_denials_are_added(world):
    calls = (shell(f"{name} made-by-{name}") for name in ("touch", "mkdir", "mkfifo"))
    script = world.scripted(*calls, say("Done."))
    policy = {"CLINE_COMMAND_PERMISSIONS": '{"deny": ["touch *"]}'}
    create(world, *YEARLY, *script, "--disabled", env=policy)
    world.run("schedule", "update", "job", "--max-turns", 9)
    world.write_settings("clined.toml", '[run.command_permissions]\ndeny = ["mkdir *"]')
    world.run("schedule", "trigger", "job")
    assert [path.name for path in world.workspace.iterdir()] == ["made-by-mkfifo"]


def test_the_stored_key_in_a_schedules_prompt_is_masked(world):
    world.run("auth", "anthropic", "-k", KEY)
    how = "--cron", "@yearly", "--workspace", world.workspace, "--prompt", f"use {KEY}"
    assert world.json("schedule", "create", "n", *how)["prompt"] == "use [masked]"
