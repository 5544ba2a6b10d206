"""How much of the machine one session may use."""

import re

from msgspec import Struct

from clined.core.errors import ConfigError
from clined.core.spec import RunSpec

MIN_MEMORY = 128 << 20  # the agent itself needs part of it

_SIZE = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([KMGT])(?:I?B)?", re.ASCII | re.IGNORECASE)


class Limits(Struct, frozen=True):
    memory: int  # bytes
    cpus: float
    tasks: int  # processes and threads

    def share(self, spec: RunSpec) -> "Limits":
        """A run's limits on a machine of this size: what it asks for, else a safe share."""
        memory = parse_memory(spec.memory) if spec.memory else self.memory // 2
        return Limits(
            memory=min(memory, self.memory) >> 20 << 20,
            cpus=round(min(spec.cpus or self.cpus * 0.9, self.cpus), 2),
            tasks=min(spec.max_tasks or min(4096, self.tasks // 8), self.tasks),
        )


def parse_memory(text: str) -> int:
    if not (size := _SIZE.fullmatch(text.strip())):
        raise ConfigError(f"the memory limit {text[:40]!r} is not a size: write it as 512M or 4G")
    amount = int(float(size[1]) * (1024 << 10 * "KMGT".index(size[2].upper())))
    if amount < MIN_MEMORY:
        raise ConfigError(f"the memory limit {text} is too low: allow {MIN_MEMORY >> 20}M or more")
    return amount


def check_enforceable(spec: RunSpec, controllers: set[str], obstacle: str) -> None:
    """Refuse a run that asks for a limit which none of these cgroup controllers enforces."""
    if spec.memory is not None:
        parse_memory(spec.memory)
    asked = {"memory": spec.memory, "cpu": spec.cpus, "pids": spec.max_tasks}
    for (controller, value), name in zip(asked.items(), ("memory", "CPU", "task"), strict=True):
        if value is not None and controller not in controllers:
            raise ConfigError(f"the {name} limit cannot be enforced: {obstacle}")
