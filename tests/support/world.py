"""The real executable, in a home of its own."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from clined.host.paths import Paths
from clined.store.log import Log
from tests.support.model import KEY, MODEL
from tests.support.wire import Wire

EXECUTABLE = str(Path(sys.executable).with_name("clined"))
PATIENCE = 60  # only ever spent by a test that fails


def until(probe, what=None, patience=PATIENCE, pause=0.02):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + patience
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or probe}"
        time.sleep(pause)
    return value


def alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


class Home:
    """A HOME with its own data folder and hub."""

    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="clined-test-")).resolve()
        for name in ("home", "tmp"):
            (self.root / name).mkdir()
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.root / "home"),
            "TMPDIR": str(self.root / "tmp"),
            "LANG": "C.UTF-8",
            "CLINE_HUB_PORT": "0",
        }
        self.paths = Paths(self.root / "home" / ".cline", environment=self.environment)

    def processes(self):
        """All that were started in this home: hub, fork server, spokes, tools and clients."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                variables = process.environ()
                marked = variables.get("CLINED_SESSION", "").startswith(self.paths.key)
                if marked or variables.get("TMPDIR") == self.environment["TMPDIR"]:
                    found.append(process)
        return found

    def kill_everything(self):
        """As a power cut would: nothing gets to react."""
        while found := self.processes():
            for action in (psutil.Process.suspend, psutil.Process.kill):
                for process in found:
                    with contextlib.suppress(psutil.Error):
                        action(process)
            time.sleep(0.01)

    def close(self):
        self.kill_everything()
        shutil.rmtree(self.root, ignore_errors=True)


class World:
    """A user at a terminal: a home, a workspace, and a model that the environment points to."""

    def __init__(self, home, workspace, model):
        self.home, self.paths, self.workspace, self.model = home, home.paths, workspace, model
        self.environment = home.environment | {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": model.url,
        }
        self._cleanups = contextlib.ExitStack()

    def close(self):
        self._cleanups.close()

    def spawn(self, *arguments, env=None, **options):
        """In `env`, None removes a variable."""
        environment = {k: v for k, v in (self.environment | (env or {})).items() if v is not None}
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        options = {"cwd": self.workspace, "text": True} | streams | options
        process = subprocess.Popen([EXECUTABLE, *map(str, arguments)], env=environment, **options)
        self._cleanups.enter_context(process)
        self._cleanups.callback(process.kill)
        return process

    def run(self, *arguments, input=None, status=0, **options):
        """Run to the end. The exit status must be `status`, unless that is None."""
        process = self.spawn(
            *arguments, **options | ({} if input is None else {"stdin": subprocess.PIPE})
        )
        out, err = process.communicate(input, timeout=PATIENCE)
        assert status in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return subprocess.CompletedProcess(arguments, process.returncode, out, err)

    def lines(self, *arguments, **options):
        return [
            json.loads(line)
            for line in self.run("--json", *arguments, **options).stdout.split("\n")[:-1]
        ]

    def json(self, *arguments, **options):
        """The last JSON line: a report, or a run's result."""
        return self.lines(*arguments, **options)[-1]

    def zen(self, *arguments, **options):
        return self.json("--zen", *arguments, **options)["sessionId"]

    def scripted(self, *turns):
        """The flags for a run on the script provider, which spares a hub the model's SDK."""
        if not self.paths.providers.exists() and not self.paths.record.exists():
            self.write_settings("providers.json", '{"lastUsedProvider": "script"}')
        path = self.home.root / f"script-{os.urandom(4).hex()}.json"
        shaped = [
            {
                "text": turn.text,
                "reasoning": turn.thinking,
                "tools": [{"name": n, "input": i} for n, i in turn.calls],
            }
            for turn in turns
        ]
        path.write_text(json.dumps(shaped))
        return "-P", "script", "-m", str(path)

    def write_settings(self, name, text):
        self.paths.settings.mkdir(parents=True, exist_ok=True)
        (self.paths.settings / name).write_text(text)

    def record(self):
        return json.loads(self.paths.record.read_text())

    def wire(self, **options):
        """A registered client that speaks the protocol as Cline's do."""
        if not self.paths.record.exists():
            self.run("hub", "start")
        return self._cleanups.enter_context(contextlib.closing(Wire(self.record(), **options)))

    def creation(self, **config):
        """A payload for `session.create`."""
        model = {
            "providerId": "anthropic",
            "modelId": MODEL,
            "apiKey": KEY,
            "baseUrl": self.model.url,
        }
        return {"workspaceRoot": str(self.workspace), "sessionConfig": model | config}

    def events(self, session_id, kind=None):
        """A session's events, read from the log itself."""
        with contextlib.closing(Log(self.paths.log)) as log:
            found = [record.event for record in log.read(session_id, transient=True)]
        return [event for event in found if kind in (None, event.kind)]

    def spoke(self, session_id):
        return psutil.Process(self.events(session_id, "spoke.attached")[-1].process.pid)

    def words(self, name):
        """What tools have appended to a file in the workspace."""
        path = self.workspace / name
        return path.read_text().split() if path.exists() else []

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *arguments]
        return subprocess.run(
            command,
            cwd=self.workspace,
            env=self.environment,
            check=True,
            capture_output=True,
            text=True,
        ).stdout
