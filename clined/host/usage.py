"""How much memory and CPU time a spoke and its tools use."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from clined.core.events.run import ProcessId
from clined.host import cgroups, processes

_CPU_FIELDS = slice(11, 15)  # its own and its reaped children's, in user and system mode


class Consumption(NamedTuple):
    memory: int  # bytes
    cpu: float  # seconds


def measure(spokes: Iterable[ProcessId]) -> dict[ProcessId, Consumption]:
    """It reads /proc, so keep it off the hub's loop. Spokes that are gone are left out."""
    scopes = {spoke: cgroups.scope_of(spoke.pid) for spoke in spokes if processes.alive(spoke)}
    family = {} if all(scopes.values()) else processes.family()
    return {
        spoke: _of_scope(scope) if scope else _of_tree(processes.below(spoke.pid, family), spoke)
        for spoke, scope in scopes.items()
    }


def _of_scope(scope: Path) -> Consumption:
    """The page cache is left out: the kernel drops it before it lets the limit bite."""
    cache = sum(cgroups.counter(scope / "memory.stat", f"{k}_file") for k in ("active", "inactive"))
    return Consumption(
        max(cgroups.number(scope / "memory.current") - cache, 0),
        cgroups.counter(scope / "cpu.stat", "usage_usec") / 1e6,
    )


def _of_tree(tools: list[int], spoke: ProcessId) -> Consumption:
    pids = [spoke.pid, *tools]
    ticks = sum(int(field) for pid in pids for field in processes.stat_fields(pid)[_CPU_FIELDS])
    return Consumption(sum(map(proportional_memory, pids)), ticks / os.sysconf("SC_CLK_TCK"))


def proportional_memory(pid: int) -> int:
    """In bytes, with each shared page divided among those who share it."""
    lines = cgroups.read(Path(f"/proc/{pid}/smaps_rollup")).splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith("Pss:"))
