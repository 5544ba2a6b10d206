"""What children do, put into words for whoever follows their parent."""

from clined.core.events.child import ChildActed, ChildEnded, ChildStarted
from clined.sdk.describe import call_summary
from clined.sdk.text import one_line

ChildEvent = ChildStarted | ChildActed | ChildEnded


def child_line(event: ChildEvent) -> str:
    match event:
        case ChildStarted():
            text = f"started in session {event.child_id}"
        case ChildActed():
            text = call_summary(event.tool, event.input)
        case ChildEnded():
            text = f"{event.reason.replace('_', ' ')}: {event.text}"
    return f"[{event.name}] {one_line(text, 200)}"
