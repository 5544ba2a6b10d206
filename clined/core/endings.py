"""How runs end and are taken over, such that each call has one result and each run one end."""

from clined.core.events import Event
from clined.core.events import run as ev
from clined.core.run import Run

UNKNOWN_OUTCOME = (
    "This call was cut off while it ran, so its outcome is unknown: it may have had all, some or "
    "none of its effect. It was not run again. Check the current state before you repeat it."
)
NOT_RUN = "This call was not run, because the run ended first."
MAX_REPEATS = 5
MAX_DEATHS = 3
STALE_AFTER_MS = 24 * 3600 * 1000

WITHDRAWN = "The prompt was withdrawn before its turn came."
EXIT_STATUS: dict[ev.Reason, int] = {
    "completed": 0,
    "unverified": 1,
    "denied": 1,
    "error": 1,
    "aborted": 1,
    "interrupted": 1,
    "misconfigured": 2,
    "mistake_limit": 3,
    "max_turns": 3,
    "max_cost": 3,
    "loop": 3,
    "timeout": 124,
}


def limit_reached(run: Run, now: int) -> ev.Ending | None:
    """The limit, if any, that forbids another model call."""
    spec = run.spec
    if run.limit and (run.limit.until is None or now < run.limit.until):
        return run.limit.ending
    if run.mistakes >= max(spec.retries, 1):
        text = f"Stopped after {run.mistakes} invalid replies or tool calls in a row (--retries)."
        return ev.Ending("mistake_limit", text)
    if run.repeats >= MAX_REPEATS:
        text = f"Stopped a loop: the same calls gave the same results {run.repeats} times in a row."
        return ev.Ending("loop", text)
    if run.turns >= spec.max_turns:
        text = f"Stopped at turn {spec.max_turns}, which is the limit (--max-turns)."
        return ev.Ending("max_turns", text)
    if spec.max_cost is not None and run.cost >= spec.max_cost:
        text = f"Stopped at ${run.cost:.4f}, with a limit of ${spec.max_cost:g} (--max-cost)."
        return ev.Ending("max_cost", text)
    return None


def closing(run: Run, ending: ev.Ending, now: int) -> list[Event]:
    """The events that end `run`, whatever state it is in."""
    if ending.reason == "completed" and run.denials and run.spec.fail_on_denial:
        ending = ev.Ending("denied", ending.text)
    events: list[Event] = [
        ev.ApprovalResolved(request.approval_id, approved=False, cancelled=True)
        for request in run.approvals
    ]
    for call_id, call in run.calls.items():
        if call.state == "new":
            events.append(
                ev.ToolFinished(call_id, call.use.name, error=NOT_RUN, input=call.use.input)
            )
        else:
            events.append(ev.ToolFinished(call_id, call.use.name, error=UNKNOWN_OUTCOME))
    if run.phase == "acting":
        events.append(ev.TurnEnded(run.turns, run.call_count))
    ended = ev.RunEnded(
        run.id,
        ending.reason,
        ending.text,
        provider=run.spec.provider,
        model=run.spec.model,
        turns=run.turns,
        duration_ms=max(now - run.started, 0),
        usage=run.usage,
        child_usage=run.child_usage,
        denials=tuple(run.denials),
    )
    return [*events, ended]


def orphaned(run: Run) -> list[Event]:
    """The events that settle what a spoke was doing when it went away."""
    events: list[Event] = [
        ev.ToolFinished(call_id, call.use.name, error=UNKNOWN_OUTCOME)
        for call_id, call in run.calls.items()
        if call.state == "started"
    ]
    if run.phase == "streaming":
        events.append(ev.TurnFailed("The reply was cut off when its process ended."))
    for hold in run.holds.values():
        if hold.in_spoke:
            text = f"Background work was cut off, and its outcome is unknown: {hold.label}"
            events.append(ev.HoldReleased(hold.hold_id, text))
    return events


def unrecoverable(run: Run, idle_ms: int) -> ev.Ending | None:
    """Why a run that has just lost its spoke should not be given another."""
    if run.deaths + 1 >= MAX_DEATHS:
        return interrupted(f"its process died {MAX_DEATHS} times without making progress")
    if idle_ms > STALE_AFTER_MS:
        return interrupted("it was cut off more than a day ago")
    return None


def interrupted(cause: str) -> ev.Ending:
    return ev.Ending("interrupted", f"The run was not resumed: {cause}. Continue it with --id.")
