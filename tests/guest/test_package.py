"""The Debian package, as unprivileged users meet it. The last tests upgrade and purge it."""

import json
import shlex
import socket
from pathlib import Path

import pytest

from tests.guest.machine import GATE, Task, User, until, vm

SOCKETS = "clined.socket clined-tcp.socket"
HEALTH = """python3 -c 'import urllib.request as u
print(u.urlopen("http://127.0.0.1:25463/health", timeout=300).read().decode())'"""

# Asks the hub over both sockets until told to stop, and counts the connections that are refused.
KNOCKER = """
import os, socket, time
made = refused = 0
while not os.path.exists("enough"):
    unix = (socket.AF_UNIX, os.environ["XDG_RUNTIME_DIR"] + "/clined/hub.sock")
    for family, address in (unix, (socket.AF_INET, ("127.0.0.1", 25463))):
        with socket.socket(family) as knock:
            refused += knock.connect_ex(address) != 0
        made += 1
        if made == 2:
            print("knocking", flush=True)
    time.sleep(0.25)
print(refused)
"""


def install(guest, deb):
    vm("put", "root", deb, "/root")
    guest.root.sh(f"dpkg --force-unsafe-io --install {deb.name}")


@pytest.fixture(scope="module")
def dev(guest, builds):
    """The first user, who has the port."""
    install(guest, next(builds.glob("clined_*.deb")))
    user = guest.add_user("dev")
    user.sh(f"systemctl --user start {SOCKETS}")
    return user


def test_a_connection_starts_the_hub_and_status_does_not(dev):
    assert not dev.json("hub status")["running"]
    assert dev.show("clined.service", "ActiveState") == "inactive"
    assert json.loads(dev.sh(HEALTH))["pid"] == dev.hub_pid()
    assert dev.json("hub status")["isolation"] == "cgroup"
    until(lambda: dev.show("clined.service", "StatusText").startswith("Ready; open runs: 0"))
    assert dev.sh("stat -c %a $XDG_RUNTIME_DIR/clined{,/hub.sock}").split() == ["700", "600"]


def test_the_units_manual_and_completions_are_sound(dev):
    dev.sh("systemd-analyze --user --recursive-errors=no verify /usr/lib/systemd/user/clined*")
    assert r"clined service install" in dev.sh("zcat /usr/share/man/man1/clined.1.gz")
    completing = "COMP_WORDS=(clined hub res) COMP_CWORD=2; _clined_completion clined"
    script = f". /usr/share/bash-completion/completions/clined; {completing}; echo $COMPREPLY"
    assert dev.sh(script) == "restart"


def test_a_run_outlives_the_ssh_connection_of_a_user_who_did_not_linger(guest, dev):
    user = guest.add_user("newcomer")
    assert user.sh("loginctl show-user newcomer --value -p Linger") == "no"
    user.sh("systemctl --user start clined")
    task = Task(user, GATE)
    with user.spawn(f"clined {task.arguments}", "-tt") as terminal:
        task.reach_gate()
        assert any("turned on lingering and start at boot" in line for line in terminal.stdout)
        user.hang_up()

    # Someone who logs out later, and does not linger, shows when systemd would have ended it.
    guest.add_user("visitor").hang_up()
    until(lambda: not guest.root.sh("pgrep -u visitor", status=None), "the end of a login")
    until(lambda: guest.root.sh("loginctl show-user newcomer --value -p State") == "lingering")

    [row] = user.json("ps")
    task.id = row["sessionId"]
    task.finish_undisturbed()
    assert ":25463/" not in user.json("hub status")["url"]
    user.sh("clined service uninstall && loginctl disable-linger")
    user.hang_up()


def test_a_setting_opts_out_of_lingering(guest, dev):
    user = guest.add_user("cautious")
    user.configure("[systemd]\npersist = false")
    Task(user).start().finish()  # which starts the service
    assert user.hub_pid()
    assert user.sh("loginctl show-user cautious --value -p Linger") == "no"
    assert user.show("clined.service", "UnitFileState") == "disabled"
    findings = {found["check"]: found for found in user.json("doctor", status=1)["checks"]}
    assert "loginctl enable-linger cautious" in findings["lingering"]["cure"]
    assert findings["port"]["state"] == "warning"
    user.hang_up()


def test_a_background_run_says_at_once_that_it_turned_on_lingering(dev):
    assert "turned on lingering" in Task(dev).start().notices
    assert "lingering" not in Task(dev).start().notices
    assert {found["state"] for found in dev.json("doctor")["checks"]} == {"ok"}


@pytest.mark.parametrize(
    "fault",
    [
        "systemctl --user restart clined",
        "clined hub restart",
        "kill -KILL {hub}",
        "kill -STOP {hub}",  # which the watchdog must notice
    ],
)
def test_a_tool_goes_on_and_nobody_is_refused_while_the_hub_is_replaced(dev, fault):
    task = Task(dev, GATE).start().reach_gate()
    hub, spoke = dev.hub_pid(), task.row()["pid"]
    dev.write(f"{task.folder}/knocker.py", KNOCKER)
    with dev.spawn(f"cd {task.folder} && python3 knocker.py") as knocker:
        try:
            assert knocker.stdout.readline() == "knocking\n"
            dev.sh(fault.format(hub=hub))
            until(lambda: dev.hub_pid() not in (0, hub), "another hub")
            assert task.row()["pid"] == spoke
        finally:
            dev.sh(f"touch {task.folder}/enough")
        assert knocker.stdout.read() == "0\n"
    task.finish_undisturbed()


@pytest.mark.parametrize("stop", ["systemctl --user stop clined", "clined hub stop"])
def test_stopping_pauses_runs_and_only_new_work_starts_the_hub_again(dev, stop):
    task = Task(dev, f"echo $$ >pid; {GATE}").start().reach_gate()
    with dev.spawn(f"clined attach {task.id} 2>&1") as follower:
        assert follower.stdout.readline()
        dev.sh(stop)
        assert "the hub has stopped" in follower.stdout.read()
    assert not dev.alive(*task.read("pid"))
    assert not dev.json("hub status")["running"]
    states = dev.sh(f"systemctl --user is-active clined {SOCKETS} clined-spokes.slice", status=None)
    assert states.split() == ["inactive"] * 4

    Task(dev).start()
    assert dev.json("hub status")["pid"] == dev.hub_pid()
    task.finish_recovered()


def test_bad_settings_stop_the_hub_with_their_cause(dev):
    dev.configure("max_spokes = 'many'")
    try:
        assert "max_spokes" in dev.run("clined hub restart", status=1).stderr
        until(lambda: dev.show("clined.socket", "ActiveState") == "inactive")
        assert dev.show("clined.service", "ActiveState") == "failed"
    finally:
        dev.configure()
    dev.sh("clined hub start")


def test_limits_are_on_by_default_and_follow_each_run(dev):
    def limits():
        return dev.sh(f"cd /sys/fs/cgroup{task.scope()} && cat memory.max cpu.max tools/pids.max")

    task = Task(dev, GATE).start().reach_gate()
    assert "max" not in limits()
    row = task.row()
    assert row["memoryBytes"] > 0 and row["cpuSeconds"] > 0

    turns = json.loads(dev.sh(f"cat {task.folder}.json"))
    turns += json.loads(json.dumps(turns).replace("go ]", "again ]"))
    dev.write(f"{task.folder}.json", json.dumps(turns))
    dev.sh(f"clined --zen --id {task.id} --memory 300M --cpus 1.5 --max-tasks 99 'Once more.'")
    dev.sh(f"touch {task.folder}/go")
    until(lambda: len(task.read("marks")) == 3)
    assert limits().split() == [str(300 << 20), "150000", "100000", "99"]
    assert task.row()["pid"] == row["pid"]
    dev.sh(f"clined abort {task.id}")


def test_a_tool_that_runs_out_of_memory_dies_alone(dev):
    server = "sleep 1000 >/dev/null 2>&1 & echo $! >pid"
    task = Task(dev, server, "python3 -c 'b\"x\" * (512 << 20)'; echo survived >>marks", GATE)
    task.start("--memory 256M").reach_gate()
    assert dev.alive(*task.read("pid"))
    assert "ran out of memory and was killed: this session may use 256 MiB" in task.finish()
    task.finish_undisturbed()

    def journal():
        lines = dev.sh(f"journalctl --user -u clined -o json SESSION_ID={task.id}").splitlines()
        return {
            entry["MESSAGE"].partition(" session")[0]: entry for entry in map(json.loads, lines)
        }

    entries = until(lambda: "run ended" in (found := journal()) and found)
    assert entries["run ended"]["REASON"] == "completed"
    assert entries["run ended"]["_PID"] == str(dev.hub_pid())
    assert entries["a command hit a limit"]["_PID"] != str(dev.hub_pid())
    assert entries["a command hit a limit"]["PRIORITY"] == "4"
    assert task.id in dev.sh("clined hub logs")


@pytest.mark.parametrize(
    "forker",
    [
        "while true; do sleep 1000 & done",
        "python3 -c 'import os, time\nwhile 1:\n try: os.fork()\n except OSError: time.sleep(1)'",
    ],
    ids=["gives up", "never gives up"],
)
def test_a_tool_that_forks_without_end_dies_alone(dev, forker):
    task = Task(dev, "sleep 1000 >/dev/null 2>&1 & echo $! >pid", forker, GATE)
    task.start("--max-tasks 40").reach_gate()
    assert dev.alive(*task.read("pid"))
    assert "limit of 40 processes and threads and was killed" in task.finish()
    task.finish_undisturbed()


def test_the_model_hears_that_a_command_in_the_background_was_killed(dev):
    forker = "(until [ -e fork ]; do sleep 1; done; while true; do sleep 1000 & done) &>/dev/null &"
    task = Task(
        dev, f"{forker} echo $! >pid", "touch fork; exec tail --pid $(<pid) -f /dev/null", "true"
    )
    transcript = task.start("--max-tasks 40").finish()
    assert "What an earlier command left running reached this session's limit" in transcript


def test_a_sandboxed_command_is_under_the_limits_too(dev):
    task = Task(dev, "python3 -c 'b\"x\" * (256 << 20)'").start("--sandbox --memory 128M")
    assert "ran out of memory" in task.finish()


def test_nothing_outlives_a_killed_spoke(dev):
    task = Task(dev, f"setsid env -i sleep 1000 >/dev/null 2>&1 & echo $! >pid; {GATE}")
    scope = task.start().reach_gate().scope()
    dev.sh(f"kill -KILL {task.row()['pid']}")
    task.finish_recovered()
    assert not dev.alive(*task.read("pid"))
    until(lambda: dev.run(f"test -e /sys/fs/cgroup{scope}", status=None).returncode)


def test_the_timer_backs_up_the_log(dev):
    assert dev.show("clined-backup.timer", "ActiveState") == "active"
    dev.sh("rm -rf .cline/backups; systemctl --user start clined-backup.service")
    assert dev.sh("head -qc 15 .cline/backups/*.db") == "SQLite format 3"


def test_a_restore_stops_the_service_and_the_next_run_starts_it(dev):
    kept = Task(dev).start()
    kept.finish()
    dev.sh("clined backup before.db")
    lost = Task(dev, f"echo $$ >pid; {GATE}").start().reach_gate()
    dev.sh("clined restore before.db")
    assert not dev.alive(*lost.read("pid"))
    Task(dev).start().finish()
    assert dev.json("hub status")["pid"] == dev.hub_pid()
    known = [row["sessionId"] for row in dev.json("history")]
    assert kept.id in known and lost.id not in known


def test_hooks_and_mcp_servers_run_in_the_sessions_scope(dev):
    task = Task(dev, GATE)
    noting = f"cat /proc/self/cgroup >>{task.folder}/places"
    dev.sh(f"mkdir {task.folder}/hooks")
    dev.write(f"{task.folder}/hooks/PreToolUse", f"#!/bin/sh\n{noting}\n")
    dev.sh(f"chmod +x {task.folder}/hooks/PreToolUse")
    dev.write("server.py", (Path(__file__).parents[1] / "support/mcp_mock.py").read_text())
    server = {"command": "sh", "args": ["-c", f"{noting}; exec python3 ~/server.py"]}
    dev.write(f"{task.folder}/mcp.json", json.dumps({"mcpServers": {"m": server}}))
    task.user = User(dev.name, f"CLINE_MCP_SETTINGS_PATH={task.folder}/mcp.json clined")
    scope = task.start(f"--hooks-dir {task.folder}/hooks").reach_gate().scope()
    assert [place.startswith(f"0::{scope}") for place in task.read("places")] == [True, True]
    assert "not available" not in task.finish()


def test_a_client_on_another_machine_works_through_an_ssh_tunnel(dev, world):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    task, token = Task(dev, "touch tunnelled"), dev.json("hub token create laptop")["token"]
    with dev.spawn("echo open; exec sleep 900", "-L", f"{port}:127.0.0.1:25463") as tunnel:
        try:
            assert tunnel.stdout.readline() == "open\n"
            flags = "--remote", f"localhost:{port}", *shlex.split(task.arguments)
            assert world.json(*flags, env={"CLINE_HUB_TOKEN": token})["text"] == "All done."
        finally:
            tunnel.kill()
    dev.sh(f"test -e {task.folder}/tunnelled")


def test_a_connector_without_a_token_says_so_and_is_not_restarted(dev):
    unit = "clined-connect@telegram"
    dev.sh(f"systemctl --user start {unit}")
    until(lambda: dev.show(unit, "ActiveState") == "failed")
    assert (dev.show(unit, "ExecMainStatus"), dev.show(unit, "NRestarts")) == ("2", "0")
    assert "token" in dev.sh(f"journalctl --user -u {unit}")
    dev.sh(f"systemctl --user reset-failed {unit}")


def test_a_run_and_a_schedule_go_on_after_a_reboot_with_nobody_logged_in(guest, dev):
    task = Task(dev, GATE, "touch resumed").start().reach_gate()
    nightly = Task(dev, "cat /proc/sys/kernel/random/boot_id >>boots")
    how = f"-P script -m {nightly.folder}.json --workspace {nightly.folder} --prompt 'Note it.'"
    schedule = dev.json(f"schedule create often --cron '* * * * *' {how}")["scheduleId"]
    guest.reboot()
    boot = guest.root.sh("cat /proc/sys/kernel/random/boot_id")
    until(lambda: guest.root.sh(f"grep {boot} {nightly.folder}/boots", status=None), "a slot")
    until(lambda: guest.root.sh(f"ls {task.folder}/resumed", status=None), "the run to go on")
    assert guest.root.sh("loginctl show-user dev --value -p State") == "lingering"
    task.finish_recovered()
    slots = [run["slot"] for run in dev.json(f"schedule history {schedule}")]
    assert len(slots) == len(set(slots))
    dev.sh(f"clined schedule delete {schedule}")


def test_an_upgrade_replaces_the_hub_under_a_running_tool(guest, dev, builds):
    task = Task(dev, GATE, "true").start().reach_gate()
    hub = dev.hub_pid()
    install(guest, builds / "upgrade.deb")
    until(lambda: dev.hub_pid() not in (0, hub), "another hub")
    task.finish_undisturbed()
    assert dev.json("hub status")["coreVersion"].endswith("+upgrade")


def test_a_purge_stops_everything_and_leaves_the_data(guest, dev):
    task = Task(dev, f"echo $$ >pid; {GATE}").start().reach_gate()
    hub = dev.hub_pid()
    guest.root.sh("dpkg --purge clined")
    assert not dev.alive(hub) and not dev.alive(*task.read("pid"))
    guest.root.sh("test ! -e /usr/lib/clined && test ! -e /usr/bin/clined")
    assert dev.sh("grep -l 'Do the work' .cline/data/events/events.db*")
