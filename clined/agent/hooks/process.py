"""Runs one hook: JSON in, JSON out. Anything but a clean exit and a sensible reply is a failure."""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

import msgspec
from msgspec import Struct

from clined.core.errors import HookError
from clined.core.messages import Json
from clined.host.code import INTERPRETERS
from clined.host.confinement import Confinement

MAX_OUTPUT_BYTES = 1 << 20
_TICK_MS = 50
_QUOTED_CHARS = 500


class Reply(Struct, rename="camel"):
    cancel: bool | None = None
    error_message: str | None = None
    context_modification: str | None = None
    context: str | None = None
    override_input: Json | None = None
    review: bool | None = None

    @property
    def note(self) -> str:
        return (self.context_modification or self.context or "").strip()


def command_for(path: Path) -> list[str]:
    """Its `#!` line or else its suffix decides, so a hook need not be executable."""
    try:
        with path.open("rb") as file:
            first = file.readline(256).decode("utf-8-sig", "replace").strip()
    except OSError as error:
        raise HookError(f"cannot be read: {error.strerror}") from None
    if first.startswith("#!"):
        return [*first[2:].split(maxsplit=1), str(path)]
    if first.startswith("\x7fELF"):
        return [str(path)]
    return [INTERPRETERS[path.suffix.lower()], str(path)]


def run(
    command: list[str],
    payload: Json,
    cwd: str,
    environment: Mapping[str, str],
    timeout: float,
    check: Callable[[], object],
) -> Reply:
    """`check` is called while the hook runs, and may raise to end it."""
    # Files, unlike pipes, need no reader, and what the hook leaves running cannot hold them open.
    with (
        _scratch() as stdin,
        _scratch() as stdout,
        _scratch() as stderr,
        Confinement() as confinement,
    ):
        stdin.write(msgspec.json.encode(payload) + b"\n")
        stdin.seek(0)
        try:
            hook = subprocess.Popen(
                confinement.wrap(command),
                cwd=cwd,
                # A cache beside a hook would be a file that nobody has trusted.
                env={**environment, "PYTHONDONTWRITEBYTECODE": "1"},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise HookError(f"could not start: {error}") from None
        try:
            _await(hook, timeout, check, stdout, stderr)
        except BaseException:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(hook.pid, signal.SIGKILL)
            raise
        finally:
            status = hook.wait()
        output = _text(stdout)
        if status:
            said = confinement.explain(status) or (_text(stderr) or output)[-_QUOTED_CHARS:]
            raise HookError(f"exited with status {status}. {said}".strip())
        return _reply(output)


def _scratch() -> IO[bytes]:
    return open(os.memfd_create("hook"), "r+b")


def _await(
    hook: subprocess.Popen[bytes], timeout: float, check: Callable[[], object], *outputs: IO[bytes]
) -> None:
    deadline = time.monotonic() + timeout
    with open(os.pidfd_open(hook.pid), "rb", buffering=0) as exit_signal:
        poller = select.poll()
        poller.register(exit_signal, select.POLLIN)
        while True:
            exited = poller.poll(_TICK_MS)
            if any(os.fstat(file.fileno()).st_size > MAX_OUTPUT_BYTES for file in outputs):
                raise HookError(f"printed over {MAX_OUTPUT_BYTES >> 20} MB.")
            if exited:
                return
            if time.monotonic() > deadline:
                raise HookError(f"timed out after {timeout:g} s.")
            check()


def _text(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), MAX_OUTPUT_BYTES, 0).decode("utf-8-sig", "replace").strip()


def _reply(output: str) -> Reply:
    if not output:
        return Reply()
    try:
        fields = msgspec.json.decode(output, type=Json)
        # A reply meant for another program's hooks, such as a refusal, must not pass as consent.
        if fields and fields.keys().isdisjoint(Reply.__struct_encode_fields__):
            raise msgspec.ValidationError("no known key")
        return msgspec.convert(fields, Reply)
    except (msgspec.DecodeError, RecursionError) as error:
        said = output[:_QUOTED_CHARS]
        raise HookError(f"printed something that is not a reply ({error}): {said}") from None
