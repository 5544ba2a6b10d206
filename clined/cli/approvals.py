"""Listing and answering the requests that wait for a person."""

import click
import msgspec

from clined.cli.shared import Invocation, shared
from clined.core.errors import ApprovalNotFoundError, UsageError
from clined.core.events.run import ApprovalRequested
from clined.core.messages import Json
from clined.sdk.client import Client
from clined.sdk.describe import request_text, response_to
from clined.sdk.text import one_line


def _request(row: Json) -> ApprovalRequested:
    call = row["toolCallId"], row["toolName"], msgspec.json.decode(row["inputJson"])
    return ApprovalRequested(
        row["approvalId"], *call, row["iteration"], row.get("question"), row.get("options", ())
    )


@click.command()
@shared
def approvals(call: Invocation) -> None:
    """List the approvals and questions that wait for you."""
    with call.connect() as client:
        rows = client.call("approval.list")["approvals"]
    entries = [
        f"{row['approvalId']}  session {row['sessionId']}  {one_line(row['title'], 40)}\n"
        + request_text(_request(row))
        for row in rows
    ]
    call.report(rows, "\n\n".join(entries) or "Nothing waits for you.")


def _find(client: Client, text: str) -> Json:
    """The open request that `text` names, by its own id or its session's."""
    rows = client.call("approval.list")["approvals"]
    keys = ("approvalId", "sessionId", "parentSessionId")
    found = [
        row
        for row in rows
        if any(name.startswith(text) or name.endswith(text) for k in keys if (name := row.get(k)))
    ]
    if not found or not text:
        raise ApprovalNotFoundError(
            f"no open request matches {text!r}: `clined approvals` lists them"
        )
    if len(found) > 1:
        raise UsageError(f"{text!r} matches {len(found)} open requests: give more of the id")
    row: Json = found[0]
    return row


def _respond(call: Invocation, name: str, response: Json | str) -> None:
    with call.connect(detached=True) as client:
        row = _find(client, name)
        if isinstance(response, str):
            if row.get("question") is None:
                raise UsageError("that is not a question: use `clined approve` or `clined deny`")
            response = response_to(_request(row), response) or {"approved": True}
        reply = client.call(
            "approval.respond", sessionId=row["sessionId"], approvalId=row["approvalId"], **response
        )
    call.report(reply | {"sessionId": row["sessionId"]}, f"Session {row['sessionId']} goes on.")


@click.command()
@click.argument("request", metavar="ID")
@shared
def approve(call: Invocation, request: str) -> None:
    """Let a waiting tool call run. ID names the request, or its session."""
    _respond(call, request, {"approved": True})


@click.command()
@click.argument("request", metavar="ID")
@click.option("--reason", help="Told to the model.")
@shared
def deny(call: Invocation, request: str, reason: str | None) -> None:
    """Refuse a waiting tool call. ID names the request, or its session."""
    _respond(call, request, {"approved": False, "reason": reason})


@click.command()
@click.argument("request", metavar="ID")
@click.argument("words", nargs=-1, required=True, metavar="TEXT")
@shared
def answer(call: Invocation, request: str, words: tuple[str, ...]) -> None:
    """Answer a question, in words or by an option's number."""
    _respond(call, request, " ".join(words))
