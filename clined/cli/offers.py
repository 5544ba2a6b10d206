"""`attach --offer`: runs the model's commands on this machine, in this directory."""

import contextlib
import functools
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence

import click
import msgspec

from clined.cli.shared import Invocation, complain
from clined.core.errors import UsageError
from clined.core.messages import Json, answer
from clined.core.providers import KEY_VARIABLES
from clined.sdk.client import Client
from clined.sdk.lending import ToolContext
from clined.sdk.remote import TOKEN_VARIABLE
from clined.sdk.text import visible

TIMEOUT_SECONDS = 1800
_KEPT_BYTES = 50_000  # the end of a command's output
_DEFAULTS = {"shell": None, "run-build": "make", "run-tests": "make test"}


def connect(call: Invocation, *, observe: bool, offered: Sequence[str]) -> Client:
    offers = _parse(offered)
    if observe and offers:
        raise UsageError("--observe and --offer contradict each other: an observer lends nothing")
    capabilities = [{"name": name, "command": command} for name, command in offers.items()]
    client = call.connect(
        start=True, role="observer" if observe else None, capabilities=capabilities
    )
    client.lender.handlers[None] = {
        name: functools.partial(_serve, command) for name, command in offers.items()
    }
    if offers:  # leaving by an exception closes the client, which ends the commands
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _leave)
    return client


def _leave(number: int, frame: object) -> None:
    raise click.exceptions.Exit(128 + number)


def _parse(flags: Sequence[str]) -> dict[str, str | None]:
    """Each capability, with the command that it runs unless the model chooses it."""
    offers: dict[str, str | None] = {}
    for flag in flags:
        listed, _, command = flag.partition("=")
        names = [name.strip().lower() for name in listed.split(",")]
        for name in names:
            if name not in _DEFAULTS:
                raise UsageError(
                    f"a terminal cannot offer {name!r}: choose from {', '.join(_DEFAULTS)}"
                )
            offers[name] = _DEFAULTS[name]
        if command and names[-1] == "shell":
            raise UsageError("`shell` takes no command: the model chooses those")
        offers[names[-1]] = command or offers[names[-1]]
    return offers


def _serve(fixed: str | None, input: Json, context: ToolContext) -> list[Json]:
    commands = [fixed] if fixed else msgspec.convert(input.get("commands"), list[str])
    return [_run(command, context) for command in commands if not context.cancelled.is_set()]


def _run(command: str, context: ToolContext) -> Json:
    complain(f"running here: {visible(command)}")
    hidden = KEY_VARIABLES | {TOKEN_VARIABLE}
    deadline = time.monotonic() + TIMEOUT_SECONDS
    with tempfile.TemporaryFile() as output:
        shell = subprocess.Popen(
            ["bash", "-c", command],
            env={name: value for name, value in os.environ.items() if name not in hidden},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        while shell.poll() is None:
            if context.cancelled.wait(0.02) or time.monotonic() > deadline:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                shell.wait()
        skipped = max(output.seek(0, os.SEEK_END) - _KEPT_BYTES, 0)
        output.seek(skipped)
        text = output.read(_KEPT_BYTES).decode(errors="replace")
    if skipped:
        text = f"[... {skipped:,} bytes left out ...]\n{text}"
    if time.monotonic() > deadline:
        return answer(command, text, f"The command timed out after {TIMEOUT_SECONDS} s.")
    return answer(command, text, f"Exit status {shell.returncode}." if shell.returncode else None)
