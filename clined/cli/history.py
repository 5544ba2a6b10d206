"""`clined history`, `fork` and `prune`: past sessions."""

import os
from pathlib import Path
from typing import Any

import click
import msgspec

from clined.cli.progress import showing_progress
from clined.cli.shared import Invocation, complain, print_json, shared, table
from clined.cli.times import local_minute, moment
from clined.core.errors import UsageError
from clined.core.ids import new_session_id
from clined.core.messages import Json, dollars
from clined.host.environment import as_text
from clined.sdk.text import one_line
from clined.store.files import open_private

_FORMATS = {".md": "markdown", ".markdown": "markdown", ".json": "json"}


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
            local_minute(session["startedAt"]),
            session["status"],
            dollars((used := session["aggregateUsage"])["totalCost"], "costUnknown" in used, 2),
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


@history.command()
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 1000), default=20, show_default=True, metavar="N")
@click.option("--workspace", metavar="DIR", help="Only sessions that worked there.")
@shared
def search(call: Invocation, words: tuple[str, ...], limit: int, workspace: str | None) -> None:
    """Find sessions by their prompts, answers and commands, newest first."""
    from clined.cli.flags import on_hub

    query = as_text(" ".join(words))
    root = workspace and as_text(on_hub(workspace, "--workspace"))
    with call.connect() as client:
        hits = client.call("session.search", query=query, limit=limit, workspaceRoot=root)["hits"]
    rows = [
        (h["sessionId"], local_minute(h["startedAt"]), h["role"], one_line(h["snippet"], 120))
        for h in hits
    ]
    header = ("SESSION", "STARTED", "IN", "TEXT")
    call.report(hits, table(header, rows) if rows else "No session matches.")


@history.command()
@click.argument("session")
@click.option("-o", "--output", metavar="FILE", help="Write there, not to stdout.")
@click.option(
    "--format",
    type=click.Choice(["markdown", "html", "json"]),
    help="[default: by the ending of FILE, else html]",
)
@shared
def export(call: Invocation, session: str, output: str | None, format: str | None) -> None:
    """Write a session as HTML, Markdown or JSON."""
    path = Path(output).expanduser() if output and output != "-" else None
    by_name = _FORMATS.get(path.suffix.lower()) if path else "json" if call.json else None
    format = format or by_name or "html"
    with call.connect() as client:
        session_id = client.resolve(session)
        content = client.call("session.export", sessionId=session_id, format=format)["content"]
    if path:
        with open(open_private(path, os.O_WRONLY | os.O_TRUNC), "wb") as file:
            file.write(content.encode())
        call.report({"sessionId": session_id, "path": as_text(str(path))}, f"Wrote {path}")
    elif format == "json":
        print_json(msgspec.Raw(msgspec.json.format(content, indent=-1)))
    else:
        call.report({"format": format, "content": content}, content.rstrip("\n"))


@history.command()
@click.argument("session", required=False)
@click.option("--session-id", metavar="ID", help="The same as SESSION.")
@click.option("--title")
@click.option("--prompt", help="The prompt that lists show; the transcript stays as it is.")
@click.option("--metadata", metavar="JSON", help="An object to merge in; null removes a key.")
@shared
def update(
    call: Invocation, session: str | None, session_id: str | None, **given: str | None
) -> None:
    """Change a session's title or metadata."""
    [name] = _named((session,) if session else (), session_id, most=1)
    change: Json = {key: as_text(value) for key, value in given.items() if value is not None}
    if not change:
        raise UsageError("there is nothing to change: pass --title, --prompt or --metadata")
    try:
        change["metadata"] = msgspec.json.decode(change.get("metadata", "{}"), type=Json)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"--metadata must be a JSON object: {error}") from None
    with call.connect() as client:
        session_id = client.resolve(name)
        client.call("session.update", sessionId=session_id, **change)
    call.report({"updated": True, "sessionId": session_id}, f"Updated {session_id}")


@history.command()
@click.argument("sessions", nargs=-1, metavar="SESSION...")
@click.option("--session-id", metavar="ID", help="The same as SESSION.")
@shared
def delete(call: Invocation, sessions: tuple[str, ...], session_id: str | None) -> None:
    """Erase sessions for good, with their sub-agents. Open runs are aborted."""
    names = _named(sessions, session_id)
    with call.connect() as client:
        found = list(dict.fromkeys(map(client.resolve, names)))
        for name in found:
            reply = client.call("session.delete", sessionId=name)
    _mention_scrub(reply)
    call.report({"deleted": found}, "\n".join(f"Deleted {name}" for name in found))


@click.command()
@click.option("--older-than", required=True, metavar="AGE", help="Such as 30d, or a date.")
@click.option("-n", "--dry-run", is_flag=True, help="Only list what would be erased.")
@shared
def prune(call: Invocation, older_than: str, dry_run: bool) -> None:
    """Erase the sessions that have been idle for long, and give their disk space back."""
    request: Json = {"before": moment(older_than), "dryRun": dry_run, "cursor": ""}
    found: list[str] = []
    with call.connect() as client, showing_progress() as progress:
        while request["cursor"] is not None:
            reply = client.call("session.prune", **request)
            found += reply["sessionIds"]
            request["cursor"] = reply["cursor"]
            progress("sessions", len(found), 0)
    _mention_scrub(reply)
    count = f"{len(found):,} session{'' if len(found) == 1 else 's'}."
    lines = [*found, f"Would erase {count}"] if dry_run else [f"Erased {count}"]
    call.report({"sessionIds": found, "dryRun": dry_run}, "\n".join(lines))


@click.command()
@click.argument("session")
@click.option(
    "--at", type=click.IntRange(0, 2**63 - 1), metavar="SEQUENCE", help="Copy up to this event."
)
@click.option("--title")
@shared
def fork(call: Invocation, session: str, at: int | None, title: str | None) -> None:
    """Copy a session's history to a new session, and print its id."""
    request = {"at": at, "title": title and as_text(title), "newSessionId": new_session_id()}
    with call.connect() as client:
        reply = client.call("session.fork", sessionId=client.resolve(session), **request)
    origin = reply["session"]["metadata"]["forkedFrom"]
    call.report({"sessionId": reply["sessionId"], "forkedFrom": origin}, reply["sessionId"])


def _named(sessions: tuple[str, ...], flagged: str | None, most: int | None = None) -> list[str]:
    names = [*sessions, *([flagged] if flagged else [])]
    if not names or len(names) > (most or len(names)):
        raise UsageError(f"name {'one' if names else 'a'} session: `clined history` lists them")
    return names


def _mention_scrub(reply: Json) -> None:
    if reply.get("scrubPending"):
        complain("another process is reading the store; the bytes leave the disk once it is done")
