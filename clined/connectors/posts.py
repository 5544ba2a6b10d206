"""A session's events as posts that fit a service's messages. No I/O."""

from clined.connectors.adapter import Post
from clined.core.events import Event
from clined.core.events import run as ev
from clined.core.messages import Text
from clined.sdk.describe import request_text, usage_summary
from clined.sdk.text import one_line, printable

APPROVE, DENY = "yes", "no"

_OUTCOME_WIDTH = 100
_MAX_REQUEST_PARTS = 8
_MAX_OPTIONS = 10
_LABEL_WIDTH = 36  # Slack takes 75 characters, and one may count as two


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def split(text: str, limit: int) -> list[str]:
    """Parts of at most `limit` UTF-16 code units, cut after a line or a word where one is near."""
    parts, start = [], 0
    while start < len(text):
        part = text[start : start + limit].encode("utf-16-le")[: limit * 2]
        fits = part.decode("utf-16-le", "ignore")  # drops half a surrogate pair
        if start + len(fits) < len(text):
            half = len(fits) // 2
            fits = fits[: fits.rfind("\n", half) + 1 or fits.rfind(" ", half) + 1 or None]
        parts.append(fits)
        start += len(fits)
    return [part for part in parts if part.strip()]  # services refuse a blank message


def plain(text: str, limit: int) -> list[Post]:
    return [Post(part) for part in split(printable(text), limit)]


def news(event: Event) -> str:
    """What a thread hears of an event in its own session."""
    match event:
        case ev.ModelReplied():
            return "\n\n".join(block.text for block in event.blocks if isinstance(block, Text))
        case ev.ToolFinished(ending=ev.Ending("completed", summary)):
            return summary
        case ev.TurnFailed() if event.retry_at:
            return f"The model call will be tried again: {one_line(event.error, 300)}"
        case ev.Noticed():
            return event.text
        case ev.RunEnded(reason="completed"):
            return "" if event.text.strip() else "Done."
        case ev.RunEnded(reason="aborted"):
            return event.text
        case ev.RunEnded():
            return f"The run ended ({event.reason.replace('_', ' ')}). {event.text}"
    return ""


def result(schedule: str, session: str, end: ev.RunEnded) -> str:
    totals = f"Session {session}: {usage_summary(end.usage + end.child_usage)}"
    return f"{schedule}: {end.reason.replace('_', ' ')}\n\n{end.text}\n\n{totals}"


def asking(request: ev.ApprovalRequested, sequence: int, asker: str, limit: int) -> list[Post]:
    """The last post has the buttons, and room for the outcome. What is not shown whole cannot be
    approved here."""
    is_call = request.question is None
    heading = f"{one_line(asker, 100)} asks{' for approval' if is_call else ''}:"
    parts = split(f"{heading}\n{request_text(request)}", limit - 2 * _OUTCOME_WIDTH - 2)
    choices = [("Approve", APPROVE), ("Deny", DENY)]
    if not is_call:
        options = enumerate(request.options[:_MAX_OPTIONS], 1)
        choices = [(one_line(f"{n}. {option}", _LABEL_WIDTH), str(n)) for n, option in options]
    elif len(parts) > _MAX_REQUEST_PARTS:
        parts = [parts[0], "That is too long to show here. Read it with `clined approvals`."]
        del choices[0]
    buttons = tuple((label, f"{sequence}:{choice}") for label, choice in choices)
    return [*(Post(part, is_call) for part in parts[:-1]), Post(parts[-1], is_call, buttons)]


def outcome(event: ev.ApprovalResolved) -> str:
    if event.cancelled:
        return "No longer open."
    if not event.approved:
        return "Denied."
    return one_line(f"Answered: {event.text}", _OUTCOME_WIDTH) if event.text else "Approved."
