"""The guest, and its users as they reach it over SSH."""

import functools
import json
import shlex
import subprocess
import uuid
from pathlib import Path

from tests.support import world

VM = str(Path(__file__).with_name("vm"))
PATIENCE = 300  # emulation is slow, and only a test that fails spends this

until = functools.partial(world.until, patience=PATIENCE, pause=0.5)

# A tool call that lasts until the test lets it go, and records each time that it runs.
GATE = "echo started >>marks; until [ -e go ]; do sleep 0.3; done; echo finished >>marks"


def vm(*arguments, status=0, input=""):
    done = subprocess.run(
        [VM, *map(str, arguments)],
        input=input,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert status in (None, done.returncode), f"{arguments}\n{done.stdout}\n{done.stderr}"
    return done


class Guest:
    def __init__(self):
        vm("down")
        vm("up")
        self.root = User("root")

    def close(self):
        vm("down")

    def add_user(self, name, executable="clined"):
        """One who has never logged in, and does not linger."""
        self.root.sh(f"useradd --create-home --shell /bin/bash {name}")
        user = User(name, executable)
        user.sh("mkdir -p -m 700 .cline/data/settings")
        # The fork server then imports no model SDK, which takes long here.
        user.write(".cline/data/settings/providers.json", '{"lastUsedProvider": "script"}')
        user.configure()
        return user

    def reboot(self):
        def boot():
            return self.root.sh("cat /proc/sys/kernel/random/boot_id", status=None)

        before = boot()
        self.root.sh("systemctl reboot", status=None)
        until(lambda: boot() not in ("", before), "the reboot")

    def journal(self):
        return self.root.sh("journalctl -n 120 -o short-precise", status=None)


class User:
    def __init__(self, name, executable="clined"):
        self.name, self.executable = name, executable

    def run(self, command, **options):
        return vm("ssh", self.name, command, **options)

    def sh(self, command, **options):
        return self.run(command, **options).stdout.strip()

    def spawn(self, command, *flags):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        return subprocess.Popen([VM, "ssh", self.name, *flags, command], text=True, **streams)

    def hang_up(self):
        vm("hangup", self.name)

    def write(self, path, text):
        self.sh(f"cat >{path}", input=text)

    def configure(self, text=""):
        self.write(".cline/data/settings/clined.toml", f"[hub]\nspoke_timeout = {PATIENCE}\n{text}")

    def json(self, command, **options):
        return json.loads(self.sh(f"{self.executable} --json {command}", **options).split("\n")[-1])

    def show(self, unit, name):
        return self.sh(f"systemctl --user show --value -p {name} {shlex.quote(unit)}")

    def hub_pid(self):
        return int(self.show("clined.service", "MainPID"))

    def alive(self, pid):
        return self.sh(f"ps -o state= -p {pid}", status=None) not in ("", "Z")


class Task:
    """A scripted model that runs these commands, one a turn, in a folder of its own."""

    def __init__(self, user, *commands):
        self.user, self.folder = user, f"/home/{user.name}/{uuid.uuid4().hex[:8]}"
        turns = [
            {"tools": [{"name": "run_commands", "input": {"commands": [c]}}]} for c in commands
        ]
        user.sh(f"mkdir {self.folder}")
        user.write(f"{self.folder}.json", json.dumps([*turns, {"text": "All done."}]))
        self.arguments = f"-P script -m {self.folder}.json -c {self.folder} 'Do the work.'"

    def start(self, flags=""):
        started = self.user.run(f"{self.user.executable} --zen {flags} {self.arguments}")
        self.id, self.notices = started.stdout.strip(), started.stderr
        return self

    def read(self, name):
        return self.user.sh(f"cat {self.folder}/{name}", status=None).split()

    def reach_gate(self):
        until(lambda: self.read("marks"), "the tool to start")
        return self

    def row(self):
        return next(row for row in self.user.json("ps") if row["sessionId"] == self.id)

    def scope(self):
        return self.user.sh(f"cut -d: -f3 /proc/{self.row()['pid']}/cgroup").removesuffix("/agent")

    def finish(self):
        """Let the gate go, and return the transcript of the completed run."""
        transcript = self.user.sh(
            f"touch {self.folder}/go; {self.user.executable} --json attach {self.id}"
        )
        assert json.loads(transcript.split("\n")[-1])["text"] == "All done."
        return transcript

    def finish_undisturbed(self):
        assert "unknown" not in self.finish()
        assert self.read("marks") == ["started", "finished"]

    def finish_recovered(self):
        assert "unknown" in self.finish()
        assert self.read("marks") == ["started"]
