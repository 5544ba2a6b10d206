"""Installs by pip, on a machine that has no package and no checkout."""

import pytest

from tests.guest.machine import GATE, Task, until, vm


def newcomer(guest, builds, name, source):
    vm("put", "root", builds / source, builds)
    return guest.add_user(name, builds / source / "bin" / "clined")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_service_takes_over_from_a_detached_hub_and_can_be_removed(guest, builds, source):
    user = newcomer(guest, builds, source, source)
    clined = user.executable
    assert "Fixed `median`" in user.sh(f"{clined} demo")
    refusal = user.run(f"{clined} --memory 1G {Task(user).arguments}", status=2)
    assert "clined service install" in refusal.stderr
    task = Task(user, GATE, "cat /proc/self/cgroup >cgroup").start().reach_gate()
    before, spoke = user.json("hub status"), task.row()["pid"]
    assert before["isolation"] == "process"

    assert user.json("service install")["lingering"]
    after = user.json("hub status")
    assert (after["isolation"], after["pid"], after["url"]) == (
        "cgroup",
        user.hub_pid(),
        before["url"],
    )
    assert user.show("clined-tcp.socket", "ActiveState") == "active"
    until(lambda: "clined-spokes.slice" in task.scope(), "the spoke to get a scope")
    assert task.row()["pid"] == spoke
    user.json("service install")
    task.finish_undisturbed()
    assert "/tools/" in "".join(task.read("cgroup"))

    user.json("service uninstall")
    assert not user.sh("find .config -name 'clined*'")
    assert not user.sh("systemctl --user list-units --state=active --no-legend 'clined*.s[eo]*'")
    user.sh(f"{clined} hub start")
    assert user.json("hub status")["isolation"] == "process"
    user.sh(f"{clined} hub stop")


def test_without_polkit_the_user_is_given_the_command_for_lingering(guest, builds):
    guest.root.sh("systemctl mask --now polkit")
    user = newcomer(guest, builds, "denied", "wheel")
    cure = "sudo loginctl enable-linger denied"
    assert cure in user.run(f"{user.executable} service install").stderr
    assert cure in Task(user).start().notices
