"""A spoke as a process of its own. Whatever its tools start ends with it, `setsid` or not."""

import contextlib
import os
import signal
import socket
import tempfile
import threading
import time
import traceback
from typing import NoReturn

from clined.agent.extension import Context
from clined.host import confinement, processes
from clined.host.logs import log
from clined.host.paths import Paths
from clined.spoke.uplink import Uplink
from clined.spoke.worker import Worker

_WIND_DOWN_SECONDS = 1.0


def run_spoke(paths: Paths) -> NoReturn:
    """The whole life of a forked child."""
    try:
        os.setsid()
        processes.subreaper_switch()()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        _serve(paths)
    except (ConnectionError, FileNotFoundError):
        pass  # the hub that asked for this spoke is gone
    except BaseException:
        traceback.print_exc()
    finally:
        if processes.has_children():
            processes.end_all(lambda: processes.descendants(os.getpid()))
        os._exit(0)


def _serve(paths: Paths) -> None:
    address = str(paths.link_socket)

    def dial() -> socket.socket:
        if not paths.log.exists():
            raise FileNotFoundError(paths.log)
        connection = socket.socket(socket.AF_UNIX)
        if error := connection.connect_ex(address):
            connection.close()
            raise ConnectionError(os.strerror(error))
        return connection

    uplink = Uplink(dial(), processes.identify(os.getpid()), dial, _Reaper())
    agent = threading.Thread(target=_work, args=(uplink, paths), daemon=True)
    agent.start()
    # The link is on the main thread, so that it can end the spoke while the agent is blocked.
    signal.signal(signal.SIGTERM, _terminated)
    uplink.listen()
    agent.join(_WIND_DOWN_SECONDS)


def _work(uplink: Uplink, paths: Paths) -> None:
    try:
        Worker(uplink, paths, _adopt).work()
    except BaseException:
        traceback.print_exc()
        os.kill(os.getpid(), signal.SIGTERM)  # or heartbeats would go on, and nothing else


def _terminated(number: int, frame: object) -> NoReturn:
    raise ConnectionAbortedError


def _adopt(context: Context) -> None:
    """Libraries read proxies and certificates from the process's own environment."""
    log.fields["session_id"] = context.session_id
    os.environ.clear()
    os.environ.update(context.environment)
    os.umask(context.spec.umask)
    time.tzset()
    tempfile.tempdir = None  # it remembers the TMPDIR that it first saw


class _Reaper:
    """Collects orphans that exit. A zombie still there a beat later is one that nobody awaits."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def __call__(self) -> None:
        confinement.patrol()
        zombies = processes.zombie_children()
        for pid in zombies & self._seen:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)
        self._seen = zombies - self._seen
