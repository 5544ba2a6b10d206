"""`clined PROMPT`: start a run, and follow it or leave it to the hub."""

import contextlib
import signal
import sys
import threading
from collections.abc import Sequence
from typing import Any

import click

from clined import __version__
from clined.cli import stdin, terminal
from clined.cli.flags import run_flags, run_options
from clined.cli.follow import follow
from clined.cli.main import AREAS, COMMANDS, load
from clined.cli.options import Sectioned, write_sections
from clined.cli.shared import Invocation, complain, print_json, shared
from clined.cli.views import View, make_view, view_flags
from clined.core.errors import ClinedError, UsageError
from clined.core.ids import iso, new_id, new_session_id, now_ms
from clined.core.messages import Json
from clined.host import discovery, environment
from clined.sdk.client import Client
from clined.sdk.watch import RunWatch


class _Root(Sectioned):
    def format_usage(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        super().format_usage(context, formatter)
        formatter.write_usage(context.command_path, "COMMAND [--help] ...", prefix="   or: ")

    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        areas = {
            area: [(name, load(name).get_short_help_str(200)) for name in names]
            for area, names in AREAS.items()
        }
        write_sections(formatter, areas)


@click.command(cls=_Root)
@click.argument("words", nargs=-1, metavar="PROMPT")
@click.option("-z", "--zen", is_flag=True, help="Leave the run to the hub, and return at once.")
@click.option("-i", "--tui", is_flag=True, help="Stay in the session. The default with no PROMPT.")
@click.option("--acp", is_flag=True, help="Serve an editor, by the Agent Client Protocol.")
@click.option("--id", "session", metavar="ID", help="Continue this session.")
@click.option("-k", "--key", metavar="KEY", help="API key, for this run only.")
@run_flags
@view_flags
@click.version_option(__version__, "-V", "--version", message="%(version)s")
@shared
def run(
    call: Invocation,
    words: tuple[str, ...],
    zen: bool,
    tui: bool,
    acp: bool,
    session: str | None,
    key: str | None,
    partial: bool,
    json_format: str | None,
    verbose: bool,
    **flags: Any,
) -> int:
    """Run a coding agent on PROMPT. Piped input is added to it; `-` waits for that however long."""
    if acp:
        if words or zen or tui or session:
            raise UsageError("--acp takes its prompts from the editor: no PROMPT, --id, -i or -z")
        from clined.cli.acp import serve

        return serve(call, flags, key)
    options = run_options(flags, new_session=session is None)
    view = make_view(call, partial=partial, json_format=json_format, verbose=verbose)
    if tui and (zen or not terminal.is_possible(call)):
        raise UsageError("-i needs a terminal for input and output, and neither --json nor --zen")
    tui = tui or (not words and not zen and terminal.is_possible(call))
    prompt, still_open = read_prompt(words) if words or not tui else ("", False)
    _refuse_typos(words, prompt)
    if session is None and sys.stderr.isatty() and not call.is_remote:
        from clined.cli.trust import ask_for_trust

        options = ask_for_trust(call, options)
    if zen and "max_cost" in options and session is None and not call.is_remote:
        _require_price(call, options)
    with call.connect(start=True, detached=zen) as client:
        session_id = client.resolve(session) if session else new_session_id()
        if tui:
            from clined.cli.conversation import Conversation

            conversation = Conversation(client, session_id if session else None, options, key)
            return terminal.converse(call, conversation, prompt=prompt, verbose=verbose)
        request = {
            "sessionId": session_id,
            "create": session is None,
            "options": options,
            "apiKey": key,
        }
        if zen:
            return dispatched(call, submit(client, prompt, request))
        return foreground(client, prompt, request, view, late_input=still_open)


def _require_price(call: Invocation, options: Json) -> None:
    """The run would refuse too, but after its user has left."""
    from clined.agent.providers import catalog
    from clined.host.resolve import resolve_spec

    spec = resolve_spec(call.paths, options, environment.of_client())
    if catalog.describe(call.paths, spec).tariff is None:
        raise UsageError(f"--max-cost cannot hold, because {catalog.no_price(call.paths, spec)}")


def _refuse_typos(words: Sequence[str], prompt: str) -> None:
    """A mistyped command must not set an agent to work."""
    if words and sys.argv[1] == words[0] and words[0].isalpha():
        import difflib

        if close := difflib.get_close_matches(words[0], COMMANDS, 1, 0.8):
            raise UsageError(f"there is no command {words[0]!r}: did you mean `clined {close[0]}`?")
        if sys.argv[2:] in ([], ["--json"]) and words[0].isascii() and prompt == words[0]:
            raise UsageError(
                f"there is no command {words[0]!r}: as a prompt, write `clined -- {words[0]}`"
            )


def read_prompt(words: Sequence[str]) -> tuple[str, bool]:
    """The prompt, and whether input may still come."""
    typed = " ".join(environment.as_text(word) for word in words if word != "-")
    piped, still_open = "", False
    if "-" in words or (stdin.is_piped() and (not typed.strip() or stdin.is_ready())):
        piped = stdin.read()
    elif still_open := stdin.is_piped():
        complain(
            f"no input came in {stdin.GRACE_SECONDS} s, so the run starts: add `-` to wait for it"
        )
    if not (prompt := "\n\n".join(part for part in (typed, piped) if part.strip())):
        raise UsageError('there is no prompt: write clined "what to do", or see `clined --help`')
    return prompt, still_open


def submit(client: Client, prompt: str, request: Json) -> Json:
    """Store a prompt, with this process's environment. Its id makes a repeat harmless."""
    defaults = {
        "runId": new_id("run"),
        "environment": environment.of_client(),
        "metadata": {"source": "cli"},
    }
    return client.call("run.enqueue", prompt=prompt, **defaults | request)


def dispatched(call: Invocation, accepted: Json) -> int:
    session_id = accepted["sessionId"]
    if call.json:
        url = (
            call.remote
            if call.is_remote
            else (discovery.read_record(call.paths.record) or {}).get("url")
        )
        where = {
            "hubUrl": url,
            "workspaceRoot": accepted["workspaceRoot"],
            "runId": accepted["runId"],
        }
        print_json(
            {
                "type": "zen_dispatched",
                "ts": iso(now_ms()),
                "text": session_id,
                "sessionId": session_id,
                **where,
            }
        )
    else:
        print(session_id, flush=True)
        complain(f"running in the background: follow it with `clined attach {session_id[-5:]}`")
    return 0


def foreground(
    client: Client, prompt: str, request: Json, view: View, *, late_input: bool = False
) -> int:
    """Follow a new run to its end. SIGINT and SIGTERM abort it; SIGHUP only ends this process."""
    session_id, run_id = request["sessionId"], new_id("run")
    caught: list[int] = []

    def abort() -> None:
        with contextlib.suppress(ClinedError):
            reason = f"the client got {signal.Signals(caught[0]).name}"
            client.call("run.abort", sessionId=session_id, runId=run_id, reason=reason)

    def on_signal(number: int, frame: object) -> None:
        caught.append(number)
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait
        threading.Thread(target=abort, daemon=True).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    if client.is_local and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, on_signal)  # a local run cannot outlive its process
    accepted = submit(client, prompt, request | {"runId": run_id})
    if caught:  # its abort may have come before there was a run
        threading.Thread(target=abort, daemon=True).start()
    if late_input:
        threading.Thread(target=_pass_on_input, args=(client, session_id), daemon=True).start()
    watch = RunWatch(client, session_id, run_id, accepted["sinceSequence"])
    status = follow(watch, view)
    return 128 + caught[0] if caught else status


def _pass_on_input(client: Client, session_id: str) -> None:
    """Input that comes after the run has started still reaches the model."""
    try:
        if (text := stdin.read()).strip():
            request = {"sessionId": session_id, "delivery": "steer"}
            submit(client, f"The input for this task has arrived:\n\n{text}", request)
    except ClinedError as error:
        complain(str(error))
