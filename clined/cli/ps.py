"""`clined ps`."""

import click

from clined.cli.shared import Invocation, shared, table
from clined.core.ids import now_ms
from clined.core.messages import dollars
from clined.sdk.describe import duration
from clined.sdk.text import one_line


@click.command()
@shared
def ps(call: Invocation) -> None:
    """List the sessions that have work."""
    with call.connect() as client:
        sessions = client.call("run.active")["sessions"]
    rows = [
        (
            session["sessionId"],
            session["state"],
            duration(now_ms() - session["startedAt"]),
            str(session["turns"]),
            "-" if session["memoryBytes"] is None else f"{session['memoryBytes'] / 2**20:.0f}M",
            "-" if session["cpuSeconds"] is None else f"{session['cpuSeconds']:.1f}s",
            dollars(session["cost"], session["costUnknown"], 2),
            one_line(session["title"], 50),
        )
        for session in sessions
    ]
    header = ("SESSION", "STATE", "TIME", "TURNS", "MEMORY", "CPU", "COST", "TITLE")
    call.report(sessions, table(header, rows) if rows else "Nothing is running.")
