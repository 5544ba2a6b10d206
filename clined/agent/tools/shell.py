"""Runs one command to its end.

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
from collections.abc import Callable

from clined.agent.extension import Context
from clined.agent.guards import sandbox
from clined.agent.journal import Cancelled
from clined.agent.tools.capture import Capture
from clined.core.messages import Json, answer
from clined.host.confinement import Confinement

_TICK_SECONDS = 0.05  # output is streamed this often; a quicker command has only its result
_GRACE_SECONDS = 2.0
_CHUNK = 1 << 16

# Nobody is there to page, edit or type a password.
_UNATTENDED = {"PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}

# Given the new output, if any, a few times a second. It raises `Cancelled` to end the command.
Tick = Callable[[str], None]


def run(context: Context, command: str, timeout: float, tick: Tick) -> Json:
    with Confinement() as confinement:
        argv = confinement.wrap(sandbox.confined(context, ["bash", "-c", command]))
        reader, writer = os.pipe()
        try:
            shell = subprocess.Popen(
                argv,
                cwd=context.spec.cwd,
                env=context.environment | _UNATTENDED,
                stdin=subprocess.DEVNULL,
                stdout=writer,
                stderr=writer,
                start_new_session=True,
            )
        except (OSError, ValueError) as problem:
            os.close(reader)
            return answer(command, error=f"The command could not start: {problem}")
        finally:
            os.close(writer)
        output, timed_out = _finish(context, shell, reader, timeout, tick)
        status, cause = shell.returncode, confinement.explain(shell.returncode)
    if timed_out:
        error = f"The command timed out after {timeout:g} s and was ended."
    elif status < 0:
        error = f"The command was killed: {signal.strsignal(-status)}."
    elif status:
        error = f"Exit status {status}."
    else:
        return answer(command, f"{output}\n[{cause}]" if cause else output)
    return answer(command, output, f"{error} {cause}" if cause else error)


def _finish(
    context: Context, shell: subprocess.Popen[bytes], reader: int, timeout: float, tick: Tick
) -> tuple[str, bool]:
    """The command's output, and whether it had to be ended."""
    capture = Capture(context.masker, context.paths.output(context.session_id))

    def beat() -> None:
        if context.journal.cancelled:
            raise Cancelled
        tick(capture.fresh())

    try:
        if timed_out := not _follow(shell, reader, capture, timeout, beat):
            _signal(shell, signal.SIGTERM)
            _follow(shell, reader, capture, _GRACE_SECONDS, beat)
            _signal(shell, signal.SIGKILL)
    except BaseException:
        _signal(shell, signal.SIGKILL)
        raise
    finally:
        shell.wait()
        _release(reader, capture)
        output = capture.finish()
    return output, timed_out


def _follow(
    shell: subprocess.Popen[bytes],
    reader: int,
    capture: Capture,
    timeout: float,
    beat: Callable[[], None],
) -> bool:
    """Read output until the shell exits. False if `timeout` passes first."""
    began = beaten = time.monotonic()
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
            if time.monotonic() >= beaten + _TICK_SECONDS:
                beat()
                beaten = time.monotonic()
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
