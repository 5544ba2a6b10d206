"""A transient scope for each spoke. It is outside the hub's unit, so it outlives the hub."""

import asyncio
import contextlib
import os
import re
from pathlib import Path
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, MatchRule, message_bus, new_method_call
from jeepney.io.asyncio import DBusConnection, open_dbus_connection
from jeepney.low_level import HeaderFields, Message
from jeepney.wrappers import unwrap_msg

from clined.core.errors import ServiceError
from clined.core.events.run import ProcessId
from clined.core.limits import Limits
from clined.host import cgroups, processes
from clined.host.confinement import AGENT_TASKS
from clined.host.systemd import manager
from clined.host.systemd.service import UNIT

_MANAGER = DBusAddress(
    "/org/freedesktop/systemd1", "org.freedesktop.systemd1", "org.freedesktop.systemd1.Manager"
)
_JOB_REMOVED = MatchRule(type="signal", interface=_MANAGER.interface, member="JobRemoved")
_PATIENCE_SECONDS = 60

Property = tuple[str, tuple[str, Any]]


def machine() -> Limits:
    kernel = Path("/proc/sys/kernel")
    return Limits(
        memory=os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        cpus=len(os.sched_getaffinity(0)),
        tasks=min(cgroups.number(kernel / name) for name in ("pid_max", "threads-max")),
    )


def folder(session_id: str, pid: int) -> Path:
    """The scope's cgroup. Any hub can work it out, even once the spoke is dead."""
    name = f"clined-{re.sub('[^A-Za-z0-9_-]', '_', session_id)[:128]}{cgroups.scope_suffix(pid)}"
    return cgroups.of_user() / "clined.slice" / manager.SLICE / name


async def place(session_id: str, spoke: ProcessId, limits: Limits) -> None:
    """Return once the spoke is in its scope, under these limits."""
    scope = folder(session_id, spoke.pid)
    if _in_force(scope) == limits:
        return
    settings: list[Property] = [
        ("MemoryMax", ("t", limits.memory)),
        ("MemorySwapMax", ("t", 0)),
        ("CPUQuotaPerSecUSec", ("t", round(limits.cpus * 1e6))),
        ("TasksMax", ("t", limits.tasks + AGENT_TASKS)),
    ]
    try:
        async with (
            asyncio.timeout(_PATIENCE_SECONDS),
            await open_dbus_connection(f"unix:path={manager.runtime()}/bus") as bus,
        ):
            if cgroups.scope_of(spoke.pid):
                change = (scope.name, True, settings)
                await _call(bus, new_method_call(_MANAGER, "SetUnitProperties", "sba(sv)", change))
            else:
                await _create(bus, scope.name, session_id, spoke, settings)
    except (OSError, EOFError, DBusErrorResponse) as error:
        raise ServiceError(f"systemd did not apply the session's limits: {error!r}") from None


def end(session_id: str, spoke: ProcessId) -> None:
    """End all that is left in a spoke's scope, which systemd then removes."""
    scope = folder(session_id, spoke.pid)
    cgroups.kill(scope)
    processes.end_all(lambda: set(filter(None, map(processes.identify, cgroups.members(scope)))))


def _in_force(scope: Path) -> Limits | None:
    match cgroups.read(scope / "cpu.max").split():
        case [quota, period] if quota.isdecimal():
            return Limits(
                memory=cgroups.number(scope / "memory.max"),
                cpus=round(int(quota) / int(period), 2),
                tasks=cgroups.number(scope / "pids.max") - AGENT_TASKS,
            )
    return None


async def _create(
    bus: DBusConnection, name: str, session_id: str, spoke: ProcessId, settings: list[Property]
) -> None:
    taken_over = cgroups.of(spoke.pid) != cgroups.of(os.getpid())
    properties = [
        *settings,
        ("Description", ("s", f"clined session {session_id}")),
        ("PIDs", ("au", [spoke.pid])),
        ("Slice", ("s", manager.SLICE)),
        ("Delegate", ("b", True)),  # which also keeps one tool's OOM from stopping the scope
        ("Before", ("as", [UNIT])),  # so at shutdown the hub stops first, and pauses the run
        ("CollectMode", ("s", "inactive-or-failed")),
        ("TimeoutStopUSec", ("t", 5_000_000)),
    ]
    await _call(bus, message_bus.AddMatch(_JOB_REMOVED))
    request: tuple[object, ...] = (name, "replace", properties, [])
    [job] = await _call(
        bus, new_method_call(_MANAGER, "StartTransientUnit", "ssa(sv)a(sa(sv))", request)
    )
    # The reply comes before the move. systemd tells a job's end to whoever asked for it.
    while not (_JOB_REMOVED.matches(signal := await bus.receive()) and signal.body[1] == job):
        pass
    if signal.body[3] != "done":
        raise ServiceError(f"systemd did not start {name}: {signal.body[3]}")
    # A detached hub's spoke brings its running tools: one by one, as any may exit meanwhile.
    for tool in processes.descendants(spoke.pid) if taken_over else ():
        with contextlib.suppress(DBusErrorResponse):
            move = (name, "", [tool.pid])
            await _call(bus, new_method_call(_MANAGER, "AttachProcessesToUnit", "ssau", move))


async def _call(bus: DBusConnection, message: Message) -> Any:
    await bus.send(message, serial=(serial := next(bus.outgoing_serial)))
    while (reply := await bus.receive()).header.fields.get(HeaderFields.reply_serial) != serial:
        pass
    return unwrap_msg(reply)
