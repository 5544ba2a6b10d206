"""`clined hub token`: named tokens for other people and machines."""

import click

from clined.cli.shared import Invocation, complain, shared, table
from clined.core.ids import iso
from clined.sdk.text import one_line


@click.group()
@shared
def token(call: Invocation) -> None:
    """Make, list and revoke named tokens."""


@token.command()
@click.argument("name")
@click.option("--observe", is_flag=True, help="It can watch, and change nothing.")
@shared
def create(call: Invocation, name: str, observe: bool) -> None:
    """Make a token, and print it. It cannot be shown again."""
    with call.connect(detached=True) as client:
        made = client.call("token.create", name=name, scope="observe" if observe else "full")
    call.report(made, made["token"])
    if not call.json:
        power = "read every session" if observe else "run any command as you"
        complain(f"whoever has this token can {power}; give it to a client as CLINE_HUB_TOKEN")


@token.command("list")
@shared
def list_tokens(call: Invocation) -> None:
    """List the tokens."""
    with call.connect(detached=True) as client:
        tokens = client.call("token.list")["tokens"]
    rows = [(t["name"], t["scope"], iso(t["createdAt"]), str(t["connections"])) for t in tokens]
    header = ("NAME", "SCOPE", "CREATED", "CONNECTIONS")
    call.report(tokens, table(header, rows) if rows else "There are no tokens.")


@token.command()
@click.argument("name")
@shared
def revoke(call: Invocation, name: str) -> None:
    """Revoke a token, and close its connections."""
    with call.connect(detached=True) as client:
        revoked = client.call("token.revoke", name=name)
    call.report(revoked, f"Revoked {name}; connections closed: {revoked['closed']}.")


@token.command()
@shared
def log(call: Invocation) -> None:
    """Show who asked for which change."""
    with call.connect() as client:
        entries = client.call("token.log")["entries"]
        page = entries
        while page:
            page = client.call("token.log", sinceSequence=entries[-1]["sequence"])["entries"]
            entries += page
    rows = []
    for entry in entries:
        event = entry["event"]
        action = event.get("command") or ("created" if event.get("scope") else "revoked")
        who, session = event.get("token") or event["name"], event.get("session_id", "")
        rows.append((iso(entry["timestamp"]), who, action, one_line(session, 120)))
    header = ("TIME", "TOKEN", "ACTION", "SESSION")
    call.report(entries, table(header, rows) if rows else "No token has been made.")
