"""Which session `attach` means when it is given none."""

import os

import click

from clined.cli.shared import table
from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.sdk.client import Client
from clined.sdk.text import one_line

_SEARCHED = 200
_LISTED = 15


def choose_session(client: Client, *, may_ask: bool) -> str:
    """The only one at work or, if none is, the only one there is; this directory breaks a tie."""
    active = [row for row in client.call("run.active")["sessions"] if not row["parentSessionId"]]
    rows: list[Json] = active or [
        row | {"state": row["status"]}
        for row in client.call("session.history", limit=_SEARCHED, rootOnly=True)["sessions"]
    ]
    if not rows:
        raise UsageError("there is no session yet: start one with `clined`")
    folder = None if client.is_remote else os.getcwd()
    here = [row for row in rows if row["cwd"] == folder]
    if len(likely := here or rows) == 1:
        return str(likely[0]["sessionId"])
    if not may_ask:
        raise UsageError("several sessions fit: name one from `clined ps` or `clined history`")
    rows = sorted(rows, key=lambda row: row["cwd"] != folder)[:_LISTED]
    cells = [
        (
            f"{number:2}",
            row["sessionId"][-5:],
            row["state"],
            one_line(os.path.basename(row["cwd"]), 20),
            one_line(row["title"], 36),
        )
        for number, row in enumerate(rows, 1)
    ]
    click.echo(table(("", "ID", "STATE", "FOLDER", "TITLE"), cells))
    number = click.prompt("Attach to", type=click.IntRange(1, len(rows)), default=1)
    return str(rows[number - 1]["sessionId"])
