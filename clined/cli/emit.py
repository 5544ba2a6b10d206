"""`clined emit`: events from outside."""

import click

from clined.cli import stdin
from clined.cli.schedule.flags import parse_json
from clined.cli.shared import Invocation, complain, shared, table
from clined.core.errors import UsageError
from clined.core.ids import new_id
from clined.host.environment import as_text
from clined.sdk.text import one_line


@click.command()
@click.argument("name")
@click.argument("payload", metavar="[JSON]", required=False)
@click.option("--key", metavar="KEY", help="An event with a key that was seen before is dropped.")
@click.option("--session", metavar="ID", help="Deliver it into this session instead.")
@click.option("--steer", is_flag=True, help="With --session, join the open run at its next turn.")
@shared
def emit(
    call: Invocation,
    name: str,
    payload: str | None,
    key: str | None,
    session: str | None,
    steer: bool,
) -> None:
    """Start the schedules that wait for event NAME. JSON may be `-`, for standard input."""
    if steer and not session:
        raise UsageError("--steer needs a --session to steer")
    text = stdin.read() if payload == "-" else as_text(payload or "")
    document = parse_json(text, "the payload") if text.strip() else {}
    with call.connect(detached=True) as client:
        reply = client.call(
            "schedule.emit",
            name=as_text(name),
            payload=document,
            dedupeKey=key and as_text(key),
            eventId=new_id("event"),
            sessionId=session and client.resolve(session),
            delivery="steer" if steer else "queue",
        )
    if session:
        call.report(reply, "It was delivered before." if reply["duplicate"] else "Delivered.")
        return
    rows = [(m["scheduleId"], m["outcome"], one_line(m["name"], 60)) for m in reply["matched"]]
    call.report(reply, table(("SCHEDULE", "OUTCOME", "NAME"), rows) if rows else "")
    if not rows:
        complain(f"no enabled schedule matches this {name!r} event: see `clined schedule list`")
