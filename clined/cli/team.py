"""`clined team`: a team's members, board, runs, mail, log and outcomes."""

from collections.abc import Sequence

import click

from clined.cli.shared import Invocation, shared, table
from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.sdk.text import one_line

_WIDTH = 100


@click.command()
@click.argument("session", metavar="ID")
@shared
def team(call: Invocation, session: str) -> None:
    """Show a session's team: members, board, mail and log. --json has the texts in full."""
    with call.connect() as client:
        session_id = client.resolve(session)
        found = client.call("team.get", sessionId=session_id)["team"]
    if found is None:
        raise UsageError(f'session {session_id} has no team: form one with clined "/team TASK"')
    call.report(found, _text(found))


def _text(team: Json) -> str:
    sections = [
        _section(
            ("MEMBER", "STATUS", "SESSION", "BRANCH", "ROLE"),
            [
                ("lead", "", team["teamId"], "", ""),
                *(
                    (m["id"], m["status"], m["sessionId"], m.get("branch"), m["rolePrompt"])
                    for m in team["members"]
                ),
            ],
        ),
        _section(
            ("TASK", "STATUS", "ASSIGNEE", "WAITS FOR", "TITLE"),
            [
                (t["id"], t["status"], t["assignee"], " ".join(t["blockedBy"]), t["title"])
                for t in team["tasks"]
            ],
        ),
        _section(
            ("RUN", "STATUS", "MEMBER", "RESULT"),
            [
                (r["id"], r["status"], r["agentId"], r.get("error") or r.get("resultSummary"))
                for r in team["runs"]
            ],
        ),
        _section(
            ("MAIL", "STATUS", "FROM", "TO", "TEXT"),
            [
                (
                    *(m["id"], "read" if m["readAt"] else "unread"),
                    *(m["fromAgentId"], m["toAgentId"], f"{m['subject']}: {m['body']}"),
                )
                for m in team["mail"]
            ],
        ),
        _section(
            ("LOG", "KIND", "MEMBER", "SUMMARY"),
            [(e["id"], e["kind"], e["agentId"], e["summary"]) for e in team["log"]],
        ),
        _section(
            ("OUTCOME", "STATUS", "TITLE"),
            [(o["id"], o["status"], o["title"]) for o in team["outcomes"]],
        ),
    ]
    return "\n\n".join(filter(None, sections))


def _section(header: Sequence[str], rows: Sequence[Sequence[str | None]]) -> str:
    cells = [[one_line(cell or "-", _WIDTH) for cell in row] for row in rows]
    return table(header, cells) if rows else ""
