"""`clined history`: past sessions."""

import time
from datetime import datetime
from typing import Any

import click

from clined.cli.shared import Invocation, shared, table
from clined.sdk.text import one_line


@click.group(invoke_without_command=True)
@click.option("--limit", type=click.IntRange(min=1), default=50, show_default=True, metavar="N")
@click.option("--all", "children", is_flag=True, help="Include sub-agents and teammates.")
@shared
def history(call: Invocation, limit: int, children: bool) -> None:
    """List sessions, newest first."""
    if click.get_current_context().invoked_subcommand:
        return
    with call.connect() as client:
        sessions = client.call("session.history", limit=limit, rootOnly=not children)["sessions"]
    rows = [
        (
            session["sessionId"],
            time.strftime(
                "%Y-%m-%d %H:%M",
                time.localtime(datetime.fromisoformat(session["startedAt"]).timestamp()),
            ),
            session["status"],
            f"${session['aggregateUsage']['totalCost']:.2f}",
            one_line(session["title"], 60),
        )
        for session in ([] if call.json else sessions)
    ]
    header = ("SESSION", "STARTED", "STATUS", "COST", "TITLE")
    call.report(sessions, table(header, rows) if rows else "There are no sessions yet.")


@history.command()
@click.argument("session")
@click.option("-v", "--verbose", is_flag=True, help="Also show reasoning and all tool output.")
@shared
def show(call: Invocation, session: str, **flags: Any) -> None:
    """Print a session as it stands."""
    from clined.cli.views import make_view
    from clined.sdk.watch import SessionWatch

    view = make_view(call, transcript=True, **flags)
    with call.connect() as client:
        watch = SessionWatch(client, client.resolve(session), since=0, follow=False)
        while not watch.done:
            if record := watch.next():
                view.show(record)
