"""Which events a person is told of, and in what words."""

from typing import Literal, get_args

import msgspec
from msgspec import Struct

from clined.core.endings import EXIT_STATUS
from clined.core.events import Event
from clined.core.events.run import ApprovalRequested, RunEnded
from clined.core.events.schedule import ExecutionEnded, Schedule, ScheduleSaved
from clined.core.ids import IMPORTED_RUN
from clined.core.messages import dollars
from clined.core.session import Session

Kind = Literal["ended", "failed", "budget", "waiting"]
KINDS: tuple[Kind, ...] = get_args(Kind)
NOTABLE = (RunEnded, ApprovalRequested, ExecutionEnded, ScheduleSaved)

_TITLE_CHARS = 80
_TEXT_CHARS = 700  # with what is added, it fits the smallest limit of the common services


class Notice(Struct, frozen=True):
    kind: Kind
    title: str
    body: str


def of_session(event: Event, session: Session, name: str) -> Notice | None:
    """`session` is as it stands now, so that a request that was answered meanwhile is left out."""
    if isinstance(event, ApprovalRequested) and event in session.approvals:
        key = event.approval_id
        if event.question is not None:
            text, cure = "\n- ".join((event.question, *event.options)), f'clined answer {key} "..."'
        else:
            text = f"{event.name} {msgspec.json.encode(event.input).decode()}"
            cure = f"clined approve {key}\nclined deny {key}"
        return _notice("waiting", "Waiting for you", name, text, cure)
    if not isinstance(event, RunEnded) or session.parent_id or not session.exists:
        return None
    if event.run_id.startswith(IMPORTED_RUN):
        return None
    usage = event.usage + event.child_usage
    cost = dollars(usage.cost, usage.unpriced, places=2)
    more = f"Turns: {event.turns}, cost: {cost}\nclined history show {session.id}"
    if event.reason in ("completed", "aborted"):
        return _notice("ended", event.reason.capitalize(), name, event.text, more)
    if EXIT_STATUS[event.reason] != 1:
        return _notice("budget", "Stopped at a limit", name, event.text, more)
    return _notice("failed", "Failed", name, event.text, more)


def of_schedule(event: Event, schedule: Schedule) -> Notice | None:
    """What no run tells: that none could start, or that none will."""
    key = schedule.schedule_id
    match event:
        case ExecutionEnded(execution) if execution.status == "failed" and not execution.session_id:
            why, cure = execution.error_message or "", f"clined schedule history {key}"
            return _notice("failed", "Could not start", schedule.name, why, cure)
        case ScheduleSaved(saved, gave_up=True):
            why, cure = saved.paused_reason or "", f"clined schedule resume {key}"
            return _notice("failed", "Paused", schedule.name, why, cure)
    return None


def _notice(kind: Kind, what: str, name: str, text: str, more: str) -> Notice:
    title = f"{what}: {_cut(' '.join(name.split()), _TITLE_CHARS)}"
    return Notice(kind, title, f"{_cut(text, _TEXT_CHARS)}\n\n{more}".strip())


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"
