"""The real executable in a throwaway home, and what its commands cost."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from clined.host.paths import Paths
from clined.sdk.backends import dial_hub
from clined.sdk.client import Client

EXECUTABLE = str(Path(sys.executable).with_name("clined"))

# A child inherits its parent's peak memory, so commands get a parent that has next to none.
_METER = """
import os, sys, time
began, quiet = time.monotonic(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, used = os.wait4(child, 0)
print(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status != 0)
"""


@dataclass(frozen=True)
class Row:
    name: str
    unit: str
    small: float
    large: float


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    memory: float  # MiB, at the peak


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*map(astuple, costs), strict=True)))


def compared(name: str, small: Cost, large: Cost) -> Iterator[Row]:
    yield Row(f"{name}: time", "ms", small.wall * 1000, large.wall * 1000)
    yield Row(f"{name}: CPU", "ms", small.cpu * 1000, large.cpu * 1000)
    yield Row(f"{name}: memory", "MiB", small.memory, large.memory)


def cpu_of(pid: int) -> float:
    """Seconds, from the process's own clock: /proc counts only in hundredths."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_of(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


class Rig:
    def __init__(self, root: Path, data: Path | None) -> None:
        self.root, self.workspace = root, root / "workspace"
        self.workspace.mkdir()
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(root), "CLINE_HUB_PORT": "0"}
        self.paths = Paths(root / ".cline", data, self.environment)
        self.environment |= self.paths.variables()
        self.paths.settings.mkdir(parents=True, exist_ok=True)
        self.paths.providers.write_text('{"lastUsedProvider": "script"}')

    @property
    def hub(self) -> int:
        return int(json.loads(self.paths.record.read_text())["pid"])

    def client(self) -> Client:
        return Client(dial_hub(self.paths))

    def script(self, *turns: dict[str, Any]) -> str:
        (path := self.root / f"script-{time.monotonic_ns()}.json").write_text(json.dumps(turns))
        return str(path)

    def spawn(self, *arguments: object, meter: tuple[str, ...] = ()) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [*meter, EXECUTABLE, *map(str, arguments)],
            env=self.environment,
            cwd=self.workspace,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def output(self, *arguments: object, meter: tuple[str, ...] = ()) -> str:
        out, errors = (process := self.spawn(*arguments, meter=meter)).communicate()
        if process.returncode:
            raise SystemExit(f"`clined {' '.join(map(str, arguments))}` failed: {errors}")
        return out

    def cost(self, *arguments: object) -> Cost:
        """With the hub's share, if one is running afterwards. Spokes of a hub are not counted."""
        before = cpu_of(self.hub) if self.paths.record.exists() else 0
        meter = (sys.executable, "-ISc", _METER)
        wall, cpu, memory = map(float, self.output(*arguments, meter=meter).split())
        if not self.paths.record.exists():
            return Cost(wall, cpu, memory)
        return Cost(wall, cpu + cpu_of(self.hub) - before, memory + peak_of(self.hub))


@contextlib.contextmanager
def rig(folder: Path, data: Path | None = None) -> Iterator[Rig]:
    """All but `data` is removed afterwards."""
    with tempfile.TemporaryDirectory(dir=folder) as root:
        made = Rig(Path(root), data)
        try:
            yield made
        finally:
            made.output("hub", "stop", "--abort")
