"""Starting clined's own background processes, free of the terminal and its environment."""

import os
import subprocess
import sys

from clined.host import environment
from clined.host.paths import Paths
from clined.store.files import open_private


def spawn(
    paths: Paths,
    module: str,
    *arguments: str,
    stdin: int = subprocess.DEVNULL,
    stderr: int | None = None,
) -> subprocess.Popen[bytes]:
    """Run `python -m module`. What it prints goes to the hub's log, unless `stderr` is given."""
    log = open_private(paths.hub_log, os.O_WRONLY | os.O_APPEND)
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=stdin,
            stdout=log,
            stderr=log if stderr is None else stderr,
            cwd="/",
            env=environment.for_daemon(paths),
            start_new_session=True,
        )
    finally:
        os.close(log)


def spawn_hub(paths: Paths, *flags: str, stderr: int | None = None) -> subprocess.Popen[bytes]:
    """A detached hub moves its stderr to its log once it is ready, which closes a pipe there."""
    return spawn(paths, "clined", "hub", "serve", "--detached", *flags, stderr=stderr)
