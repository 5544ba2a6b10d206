"""Following and steering a session from any terminal."""

from typing import Any

import click

from clined.cli import terminal
from clined.cli.follow import follow
from clined.cli.run import read_prompt, submit
from clined.cli.shared import Invocation, shared
from clined.cli.views import View, make_view, view_flags
from clined.core.events import Record
from clined.core.events.run import ApprovalRequested, RunEnded
from clined.sdk.watch import SessionWatch


@click.command()
@click.argument("session", required=False)
@click.option(
    "--since",
    type=click.IntRange(min=0),
    metavar="SEQUENCE",
    help="Start after this event.",
)
@click.option("--observe", is_flag=True, help="Only watch: answer and change nothing.")
@click.option(
    "--offer",
    multiple=True,
    metavar="NAME[=COMMAND]",
    help="Lend this machine: shell, run-build, run-tests.",
)
@view_flags
@shared
def attach(
    call: Invocation,
    session: str | None,
    since: int | None,
    observe: bool,
    offer: tuple[str, ...],
    **flags: Any,
) -> int:
    """Show a session's history, then follow it. On a terminal, take part in it."""
    from clined.cli.choosing import choose_session
    from clined.cli.conversation import Conversation
    from clined.cli.offers import connect

    view = make_view(call, transcript=True, **flags)
    with connect(call, observe=observe, offered=offer) as client:
        interactive = terminal.is_possible(call)
        session_id = (
            choose_session(client, may_ask=interactive)
            if session is None
            else client.resolve(session)
        )
        if interactive:
            conversation = Conversation(client, session_id, {})
            return terminal.converse(call, conversation, since=since, verbose=flags["verbose"])
        watch = SessionWatch(client, session_id, since or 0)
        status = follow(watch, view)
        return status if watch.ended else 0


class _Outcome(View):
    """Shows only how runs end, and what they wait for."""

    def __init__(self, inner: View) -> None:
        super().__init__()
        self._inner = inner

    def show(self, record: Record) -> None:
        if isinstance(record.event, RunEnded | ApprovalRequested):
            self._inner.show(record)

    def present(self, request: ApprovalRequested) -> None:
        self._inner.present(request)


@click.command()
@click.argument("session")
@shared
def wait(call: Invocation, session: str) -> int:
    """Wait until a session's work is done, and exit with its status."""
    with call.connect(start=True) as client:
        watch = SessionWatch(client, client.resolve(session), since=None)
        status = follow(watch, _Outcome(make_view(call)))
        return status if watch.ended else 0


@click.command()
@click.argument("session")
@click.argument("words", nargs=-1, metavar="PROMPT")
@click.option(
    "--steer/--queue", help="Join the open run at its next turn, or run after it.  [default: queue]"
)
@click.option("-k", "--key", metavar="KEY", help="API key, for this prompt only.")
@shared
def send(
    call: Invocation, session: str, words: tuple[str, ...], steer: bool, key: str | None
) -> None:
    """Give a session another prompt, and return at once."""
    prompt, _ = read_prompt(words)
    with call.connect(detached=True) as client:
        request = {"sessionId": client.resolve(session), "delivery": "steer" if steer else "queue"}
        accepted = submit(client, prompt, request | {"apiKey": key})
    waiting = "It joins the open run at its next turn." if steer else "It runs after the open run."
    call.report(accepted, waiting if accepted["queuePosition"] else "It is running.")


@click.command()
@click.argument("session")
@click.option("--reason", help="Recorded with the run's end.")
@shared
def abort(call: Invocation, session: str, reason: str | None) -> None:
    """End a session's run and its tools, and drop the prompts that wait."""
    with call.connect(start=True) as client:
        session_id = client.resolve(session)
        aborted = client.call("run.abort", sessionId=session_id, reason=reason, clearQueue=True)[
            "aborted"
        ]
    call.report(
        {"sessionId": session_id, "aborted": aborted},
        "Aborted." if aborted else "Nothing was running.",
    )
