"""The `run_commands` tool.

A command is over when its shell exits. What it left in the background lives on, with its output
discarded, until the session's spoke ends.
"""

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import sys
import termios
import threading
import time
from typing import Annotated

from msgspec import Meta, Struct

from clined.agent.extension import Invocation, Outcome, Tool
from clined.agent.journal import Cancelled
from clined.agent.tools.answers import outcome_of
from clined.agent.tools.capture import Capture
from clined.core.messages import Json, answer

DEFAULT_TIMEOUT = 1800
_TICK_SECONDS = 0.05  # output is streamed this often; a quicker command has only its result
_GRACE_SECONDS = 2.0
_CHUNK = 1 << 16

# Nobody is there to page, edit or type a password.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}


class Commands(Struct):
    commands: Annotated[list[str], Meta(min_length=1, max_length=50)]
    timeout: Annotated[float, Meta(gt=0, le=86_400, description="Seconds, for each command.")] = (
        DEFAULT_TIMEOUT
    )


def _run(call: Invocation, command: str, timeout: float) -> Json:
    context = call.context
    reader, writer = os.pipe()
    try:
        shell = subprocess.Popen(
            ["bash", "-c", command],
            cwd=context.spec.cwd,
            env=context.environment | _UNATTENDED,
            stdin=subprocess.DEVNULL,
            stdout=writer,
            stderr=writer,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        os.close(reader)
        return answer(command, error=f"The command could not start: {error}")
    finally:
        os.close(writer)
    capture = Capture(context.masker, context.paths.output(context.session_id))
    try:
        timed_out = not _follow(call, shell, reader, capture, timeout)
        if timed_out:
            _signal(shell, signal.SIGTERM)
            _follow(call, shell, reader, capture, _GRACE_SECONDS)
            _signal(shell, signal.SIGKILL)
    except BaseException:
        _signal(shell, signal.SIGKILL)
        raise
    finally:
        status = shell.wait()
        _release(reader, capture)
        output = capture.finish()
    if timed_out:
        return answer(command, output, f"The command timed out after {timeout:g} s and was ended.")
    if status < 0:
        return answer(command, output, f"The command was killed: {signal.strsignal(-status)}.")
    return answer(command, output, f"Exit status {status}." if status else None)


def _follow(
    call: Invocation, shell: subprocess.Popen[bytes], reader: int, capture: Capture, timeout: float
) -> bool:
    """Read output until the shell exits. False if `timeout` passes first."""
    began = streamed = time.monotonic()
    exit_fd = os.pidfd_open(shell.pid)
    poller = select.poll()
    poller.register(reader, select.POLLIN)
    poller.register(exit_fd, select.POLLIN)
    try:
        while time.monotonic() < began + timeout:
            ready = dict(poller.poll(_TICK_SECONDS * 1000))
            if exit_fd in ready:
                return True
            if reader in ready:
                if data := os.read(reader, _CHUNK):
                    capture.add(data)
                else:
                    poller.unregister(reader)
            if call.context.journal.cancelled:
                raise Cancelled
            if time.monotonic() >= streamed + _TICK_SECONDS and (text := capture.fresh()):
                call.progress(text)
                streamed = time.monotonic()
        return False
    finally:
        os.close(exit_fd)


def _signal(shell: subprocess.Popen[bytes], number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(shell.pid, number)


def _release(reader: int, capture: Capture) -> None:
    """Take what is in the pipe. If something still writes to it, spare that a SIGPIPE."""
    waiting = int.from_bytes(fcntl.ioctl(reader, termios.FIONREAD, bytes(4)), sys.byteorder)
    if waiting:
        capture.add(os.read(reader, waiting))
    poller = select.poll()
    poller.register(reader, select.POLLIN)
    if any(flags & select.POLLHUP for _, flags in poller.poll(0)):
        os.close(reader)
    else:
        threading.Thread(target=_discard, args=(reader,), daemon=True).start()


def _discard(reader: int) -> None:
    while os.read(reader, _CHUNK):
        pass
    os.close(reader)


def _run_commands(call: Invocation, request: Commands) -> Outcome:
    return outcome_of([_run(call, command, request.timeout) for command in request.commands])


RUN_COMMANDS = Tool.typed(
    "run_commands",
    "Run bash commands one after another, each in a new shell in the working directory, with no "
    "terminal and no input. You get stdout and stderr together. Long output is cut in the middle "
    "and saved to a file whose path you are given.",
    Commands,
    _run_commands,
)
