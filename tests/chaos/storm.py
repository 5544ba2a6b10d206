"""Keeps sessions at work, and kills clined's processes at random.

The seed fixes the workloads and the order of the victims; the moments are the machine's. Kills
are paced by the events that a client sees, so a slow machine gets as much done between them.
"""

import contextlib
import itertools
import json
import random
import threading
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen

import psutil

from clined.core.errors import ApprovalNotFoundError, HubUnavailableError
from clined.host.discovery import hub_is_locked
from clined.sdk.backends import dial_hub
from clined.sdk.client import Client
from tests.chaos.workloads import WORKLOADS
from tests.support.world import until

VICTIMS = {"hub": 3, "fork server": 2, "spoke": 4, "client": 2}  # and their weights
AT_ONCE = 4


@dataclass
class Job:
    process: Popen
    output: Path
    killed: bool = False

    def lines(self):
        return [json.loads(line) for line in self.output.read_text().split("\n")[:-1]]


class Witness(threading.Thread):
    """A client that follows the whole log throughout, and approves what is asked."""

    def __init__(self, paths):
        super().__init__(daemon=True)
        self.records, self.open_runs = [], set()
        self.client = Client(dial_hub(paths), lambda: dial_hub(paths))
        self.client.patience = 600
        self.client.subscribe(None, 0)
        self.start()

    def run(self):
        with contextlib.suppress(HubUnavailableError):
            for record in self.client.records():
                self._take(record, record.event)

    def _take(self, record, event):
        if event.kind == "prompt.accepted":
            self.open_runs.add(event.run_id)
        elif event.kind in ("run.ended", "prompt.joined", "prompt.withdrawn"):
            self.open_runs.discard(event.run_id)
        elif event.kind == "approval.requested":
            with contextlib.suppress(ApprovalNotFoundError):
                self.client.call("approval.respond", approvalId=event.approval_id, approved=True)
        if record.sequence:
            self.records.append(record)


class Storm:
    def __init__(self, world, seed):
        self.world = world
        self.kills = Counter()
        self.jobs = []
        self._work, self._aim = random.Random(f"work {seed}"), random.Random(f"aim {seed}")
        self._effects = itertools.count()
        world.write_settings("providers.json", '{"lastUsedProvider": "script"}')
        world.run("hub", "start")
        self._starter = None
        self.witness = Witness(world.paths)

    def rage(self, kills):
        while self.kills.total() < kills:
            [kind] = self._aim.choices(list(VICTIMS), VICTIMS.values())
            # Now and then at once, to catch the recovery from the kill before.
            self._let_work(self._aim.choice([0, 1, 3, 10, 20, 40]))
            time.sleep(self._aim.random() / 50)
            self._kill(kind, self._aim.random())

    def settle(self):
        """Wait until every client has ended, and every run."""

        def calm():
            self._tend_hub()
            return not self._clients() and not self.witness.open_runs

        until(calm, f"the runs {self.witness.open_runs} to end")
        self.world.run("hub", "start")
        until(lambda: not self.world.json("ps"), "the last runs to end")

    def _let_work(self, events):
        goal = len(self.witness.records) + events

        def worked():
            self._tend_hub()
            if max(len(self.witness.open_runs), len(self._clients())) < AT_ONCE:
                self._start_job()
            return len(self.witness.records) >= goal

        until(worked, "any progress")

    def _tend_hub(self):
        """Someone must start a hub that died together with its fork server."""
        starting = self._starter and self._starter.poll() is None
        if not starting and not hub_is_locked(self.world.paths) and not self._find("fork server"):
            self._starter = self._spawn(self.world.home.root / "starter", "hub", "start")

    def _start_job(self):
        workload = self._work.choice(WORKLOADS)
        flags, turns = workload(self._work, lambda: f"echo effect-{next(self._effects)} >> fx")
        script = self.world.home.root / f"job-{len(self.jobs)}.json"
        script.write_text(json.dumps(turns))
        arguments = ["--json", "--backend", "hub", "-P", "script", "-m", script, *flags]
        output = script.with_suffix(".out")
        self.jobs.append(Job(self._spawn(output, *arguments, f"do {script.stem}"), output))

    def _spawn(self, output, *arguments):
        with output.open("w") as out, output.with_suffix(".err").open("w") as err:
            return self.world.spawn(*arguments, stdout=out, stderr=err)

    def _clients(self):
        return [job for job in self.jobs if job.process.poll() is None]

    def _kill(self, kind, choice):
        if not (found := self._clients() if kind == "client" else self._find(kind)):
            return
        victim = found[int(choice * len(found))]
        if kind == "client":
            victim.killed, victim = True, victim.process
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()
            self.kills[kind] += 1

    def _find(self, kind):
        found = []
        for process in self.world.home.processes():
            with contextlib.suppress(psutil.Error):
                if _kind_of(process) == kind:
                    found.append(process)
        return found


def _kind_of(process):
    if "serve" in process.cmdline():
        return "hub"
    if "clined.spoke.forkserver" in process.cmdline():
        parent = process.parent()
        return "fork server" if parent and "serve" in parent.cmdline() else "spoke"
    return None
