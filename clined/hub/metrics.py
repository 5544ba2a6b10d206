"""`GET /metrics`, in Prometheus's text format. Counters start from 0 with each hub."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

import msgspec
from websockets.http11 import Response

from clined import __version__
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.messages import Usage
from clined.host import usage
from clined.hub import web
from clined.hub.commands.admin import status_of
from clined.hub.hub import Hub
from clined.hub.service import Service


class Meter(Service):
    def __init__(self, hub: Hub) -> None:
        super().__init__(hub)
        self.events = self.model_failures = self.spokes_lost = 0
        self.runs = Counter[str](dict.fromkeys(get_args(ev.Reason), 0))
        self.calls = Counter[str](ok=0, failed=0, denied=0)
        self.spent = Usage()

    def committed(self, records: list[Record]) -> None:
        self.events += len(records)
        for record in records:
            match event := record.event:
                case ev.RunEnded():
                    self.runs[event.reason] += 1
                case ev.ToolFinished():
                    self.calls["denied" if event.denied else "failed" if event.error else "ok"] += 1
                case ev.ModelReplied() | ev.UsageCharged(child_id=None):
                    self.spent += event.usage
                case ev.TurnFailed():
                    self.model_failures += 1
                case ev.SpokeDetached(cause="lost"):
                    self.spokes_lost += 1


def _metric(name: str, help: str, value: float | Mapping[str, float], label: str = "") -> str:
    kind = "counter" if name.endswith("_total") else "gauge"
    samples = (
        {f"{{{label}={msgspec.json.encode(key).decode()}}}": n for key, n in value.items()}
        if isinstance(value, Mapping)
        else {"": value}
    )
    lines = "".join(f"clined_{name}{labels} {number}\n" for labels, number in samples.items())
    return f"# HELP clined_{name} {help}.\n# TYPE clined_{name} {kind}\n{lines}"


def _of_hub(hub: Hub) -> Iterator[str]:
    status = status_of(hub)
    yield _metric("build_info", "The hub's version", {__version__: 1}, "version")
    yield _metric("start_time_seconds", "When the hub started", hub.started / 1000)
    yield _metric("hub_cpu_seconds_total", "The hub's own CPU time", time.process_time())
    yield _metric("draining", "Whether new work is refused", int(hub.draining))
    yield _metric("log_writable", "Whether the log can be written", int(not hub.recorder.trouble))
    yield _metric("clients", "Connected clients", status["clients"])
    yield _metric("runs_open", "Runs that have not ended", status["activeRpcTurns"])
    yield _metric("prompts_queued", "Prompts behind an open run", status["pendingRuns"])
    yield _metric("spokes", "Sessions that have a spoke", status["spokes"])
    yield _metric("spokes_max", "The cap on spokes", status["maxSpokes"])
    yield _metric("sessions_queued", "Sessions that wait for a spoke", status["awaitingSpoke"])
    approvals = sum(len(session.approvals) for session in hub.sessions.live.values())
    yield _metric("approvals_pending", "Calls that wait for a person", approvals)


def _of_work(meter: Meter) -> Iterator[str]:
    spent = meter.spent
    tokens = {"input": spent.input, "output": spent.output}
    yield _metric("events_total", "Events logged", meter.events)
    yield _metric("runs_total", "Runs ended", meter.runs, "reason")
    yield _metric("tool_calls_total", "Tool calls finished", meter.calls, "outcome")
    yield _metric("model_failures_total", "Model calls that gave no reply", meter.model_failures)
    yield _metric("spokes_lost_total", "Spokes that died or froze", meter.spokes_lost)
    yield _metric("tokens_total", "Tokens, cached or not", tokens, "direction")
    yield _metric("cost_dollars_total", "Cost of model calls", spent.cost)


def _of_machine(hub: Hub, spokes: dict[str, ev.ProcessId]) -> Iterator[str]:
    measured = usage.measure(spokes.values())
    used = {session: measured[spoke] for session, spoke in spokes.items() if spoke in measured}
    memory = {session: consumed.memory for session, consumed in used.items()}
    cpu = {session: consumed.cpu for session, consumed in used.items()}
    own = usage.proportional_memory(os.getpid())
    yield _metric("hub_memory_bytes", "The hub's own memory", own)
    yield _metric("log_bytes", "Size of the event log", hub.paths.log.stat().st_size)
    yield _metric("session_memory_bytes", "Memory of a spoke and its tools", memory, "session")
    yield _metric("session_cpu_seconds_total", "CPU time of a spoke and its tools", cpu, "session")


@web.route("GET", "/metrics", need="read")
async def _metrics(visit: web.Visit) -> Response:
    hub = visit.hub
    spokes = {name: s.hello.process for name, s in hub.supervisor.spokes.items() if s.hello.process}
    text = "".join([*_of_hub(hub), *_of_work(hub.service(Meter))])
    text += await asyncio.to_thread("".join, _of_machine(hub, spokes))
    return web.respond(text.encode(), "text/plain; version=0.0.4; charset=utf-8")
