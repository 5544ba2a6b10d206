"""What is running, and what has run."""

import asyncio
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from clined.core.ids import now_ms
from clined.core.messages import Json
from clined.core.session import RunSummary, Session
from clined.host import usage
from clined.hub.commands import Call, command
from clined.protocol import records
from clined.protocol.frames import Payload

if TYPE_CHECKING:
    from clined.hub.hub import Hub


class Limit(Payload):
    limit: Annotated[int, Meta(ge=0)] = 100


@command("run.list", need="read", payload=Limit)
async def list_runs(call: Call, listing: Limit) -> Json:
    session = call.hub.sessions.peek(call.session_id)
    rows = [_run_row(session.id, run_id, run) for run_id, run in reversed(session.runs.items())]
    return {"runs": rows[: listing.limit]}


def _run_row(session_id: str, run_id: str, run: RunSummary) -> Json:
    state: str = "running" if run.started else "queued"
    if run.reason:
        finish = run.reason if run.reason == "interrupted" else records.FINISH_REASONS[run.reason]
        state = finish if finish in ("completed", "aborted", "interrupted") else "failed"
    row = {"runId": run_id, "sessionId": session_id, "state": state, "stopReason": run.reason}
    row_times = {"acceptedAt": run.accepted, "startedAt": run.started, "endedAt": run.ended}
    return {key: value for key, value in {**row, **row_times, "error": run.error}.items() if value}


@command("run.active", need="read")
async def active(call: Call, _: Payload) -> Json:
    """What `ps` shows: every session that has work."""
    await call.hub.adopt()
    sessions = await call.hub.projector.query(lambda projections: projections.index.active())
    spokes = {s.id: s.spoke.process for s in sessions if s.spoke and s.spoke.process}
    measured = await asyncio.to_thread(usage.measure, spokes.values())
    used = {name: measured.get(spoke) for name, spoke in spokes.items()}
    return {"sessions": [_active_row(call.hub, s, used.get(s.id)) for s in sessions if s.run]}


def _active_row(hub: "Hub", session: Session, used: usage.Consumption | None) -> Json:
    run = session.run
    assert run
    if session.approvals:
        state = "waiting"
    elif run.retry_at:
        state = "retrying"
    elif session.spoke or not run.needs_spoke(now_ms()):
        state = "running"
    else:
        state = "paused" if hub.local else "queued"
    return {
        "sessionId": session.id,
        "parentSessionId": session.parent_id,
        "title": session.title,
        "state": state,
        "tool": next((call.use.name for call in run.calls.values()), None),
        "startedAt": run.started,
        "turns": run.turns,
        "cost": run.cost,
        "costUnknown": run.usage.unpriced or run.child_usage.unpriced,
        "memoryBytes": used.memory if used else None,
        "cpuSeconds": used.cpu if used else None,
        "queued": len(session.queue),
        "cwd": run.spec.cwd,
        "pid": session.spoke.process.pid if session.spoke and session.spoke.process else None,
    }
