"""Makes a command that exhausts its session's memory or tasks die alone, and says why it died.

    with Confinement() as confinement:
        status = subprocess.call(confinement.wrap(argv))
        reason = confinement.explain(status)

A spoke that has a scope divides it into `agent`, for itself, and `tools/N`, one for each command.
The kernel ends a whole command when memory runs out. At the task limit it only refuses forks, so
`patrol` does the ending. In any other process, all of this does nothing.
"""

import contextlib
import itertools
import os
import shutil
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from clined.host import cgroups, processes
from clined.host.logs import log

AGENT_TASKS = 64  # of a scope's task limit, which no command can take

_DYING_SECONDS = 5.0

# The command enters its cgroup by itself, which leaves `subprocess` free to use vfork.
# With -p, bash reads no start-up file and passes the environment on untouched.
_ENTER = 'echo 0 >"$0/cgroup.procs" && echo 1000 >/proc/self/oom_score_adj && exec -- "$@"'


class Confinement:
    """One command, with all that it starts. Closing it ends nothing."""

    def __init__(self) -> None:
        self._scope = _own_scope()
        self._folder = self._scope.add() if self._scope else None

    def wrap(self, argv: Sequence[str]) -> list[str]:
        """The command line to start instead. It keeps its pid, and goes outside any sandbox's."""
        if not self._scope:
            return list(argv)
        # Not the run's PATH, where a sandboxed command could have left a bash of its own.
        bash = shutil.which("bash", path=os.defpath) or "/bin/sh"
        return [bash, "-p", "-c", _ENTER, str(self._folder), *argv]

    def explain(self, status: int) -> str | None:
        """For the model, once the command has exited: which limit ended it, if one did."""
        return self._scope.explain(self._folder, status) if self._scope and self._folder else None

    def close(self) -> None:
        if self._scope and self._folder:
            self._scope.release(self._folder)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()


class Scope:
    """A spoke's delegated cgroup."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._tools = folder / "tools"
        self._numbers = itertools.count(1)
        self._lock = threading.RLock()
        self._refusals: dict[Path, int] = {self._tools: 0}  # forks refused, as last seen
        self._released: set[Path] = set()
        self._starved: set[Path] = set()  # commands that ran while a fork was refused
        self._culled: set[Path] = set()
        self._explained: set[Path] = set()
        self._untold: list[str] = []

    def _divide(self) -> None:
        """Controllers can be handed down only by a cgroup that holds no process itself."""
        if not self._tools.exists():
            (agent := self._folder / "agent").mkdir(exist_ok=True)
            while pids := cgroups.read(self._folder / "cgroup.procs").split():
                for pid in pids:
                    with contextlib.suppress(ProcessLookupError):
                        (agent / "cgroup.procs").write_text(pid)
            self._tools.mkdir()
            offered = cgroups.read(self._folder / "cgroup.controllers").split()
            wanted = " ".join(f"+{name}" for name in ("memory", "pids") if name in offered)
            for parent in (self._folder, self._tools):
                (parent / "cgroup.subtree_control").write_text(wanted)
        if limit := cgroups.number(self._folder / "pids.max"):
            (self._tools / "pids.max").write_text(str(max(limit - AGENT_TASKS, 1)))

    def add(self) -> Path:
        with self._lock:
            self._divide()
            self.patrol()
            (command := self._tools / str(next(self._numbers))).mkdir()
            with contextlib.suppress(PermissionError):  # there is no memory controller
                (command / "memory.oom.group").write_text("1")
            self._refusals[command] = 0
            return command

    def release(self, command: Path) -> None:
        with self._lock:
            if command in self._refusals:
                self._released.add(command)

    def explain(self, command: Path, status: int) -> str | None:
        with self._lock:
            self.patrol()
            cause = self._cause(command, failed=status != 0)
            told = [f"The command {cause}"] if cause else []
            told, self._untold = told + self._untold, []
            if cause:
                self._explained.add(command)
                self._reap(command)
                log.warning("a command hit a limit", cause=cause)
            return " ".join(told) or None

    def patrol(self) -> None:
        """End the command that has taken the session's tasks, and remove cgroups that are done."""
        with self._lock:
            # Which cgroup a refusal is counted in depends on the kernel's version.
            seen = {f: cgroups.counter(f / "pids.events", "max") for f in self._refusals}
            if seen != self._refusals:
                self._refusals = seen
                self._cull(seen.keys() - {self._tools})
            for command in list(self._released):
                if not _populated(command):
                    cause = self._cause(command, failed=False)
                    if cause and command not in self._explained:
                        self._reap(command)
                        log.warning("a command hit a limit", cause=cause)
                        self._untold.append(f"What an earlier command left running {cause}")
                    self._forget(command)

    def _cull(self, commands: set[Path]) -> None:
        self._starved |= commands
        tasks = {command: cgroups.number(command / "pids.current") for command in commands}
        # If most tasks are free again, the culprit has gone by itself.
        if tasks and sum(tasks.values()) * 2 > cgroups.number(self._tools / "pids.max"):
            self._culled.add(largest := max(tasks, key=tasks.__getitem__))
            cgroups.kill(largest)
            deadline = time.monotonic() + _DYING_SECONDS
            while _populated(largest) and time.monotonic() < deadline:
                time.sleep(0.01)

    def _reap(self, command: Path) -> None:
        """Its orphans fall to the spoke, and count as tasks until they are collected."""
        for pid in processes.zombie_children():
            if cgroups.of(pid) == command:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, os.WNOHANG)

    def _cause(self, command: Path, *, failed: bool) -> str | None:
        if cgroups.counter(command / "memory.events", "oom_kill"):
            if not cgroups.counter(self._folder / "memory.events", "oom"):
                return "was killed because the machine ran short of memory."
            limit = cgroups.number(self._folder / "memory.max") >> 20
            return f"ran out of memory and was killed: this session may use {limit} MiB in all."
        if command in self._culled or (failed and command in self._starved):
            limit = cgroups.number(self._tools / "pids.max")
            fate = " and was killed" if command in self._culled else ""
            return f"reached this session's limit of {limit} processes and threads{fate}."
        return None

    def _forget(self, command: Path) -> None:
        with contextlib.suppress(OSError):  # it goes with the scope, at the latest
            command.rmdir()
        self._refusals.pop(command, None)
        for group in (self._released, self._starved, self._culled, self._explained):
            group.discard(command)


def _populated(folder: Path) -> bool:
    return bool(cgroups.counter(folder / "cgroup.events", "populated"))


_scopes: dict[Path, Scope] = {}


def _own_scope() -> Scope | None:
    """Looked up each time, as a spoke that systemd's hub takes over gets its scope late."""
    folder = cgroups.scope_of(os.getpid())
    return _scopes.setdefault(folder, Scope(folder)) if folder else None


def patrol() -> None:
    for scope in list(_scopes.values()):
        scope.patrol()
