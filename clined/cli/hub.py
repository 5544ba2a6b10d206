"""`clined hub`: starting, stopping and looking at the hub."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from clined import __version__
from clined.cli.shared import Invocation, complain, print_json, shared
from clined.cli.tokens import token
from clined.core.errors import HubUnavailableError

if TYPE_CHECKING:
    from clined.core.messages import Json
    from clined.host.paths import Paths
    from clined.sdk.client import Client

_STOP_SECONDS = 60


@click.group()
@shared
def hub(call: Invocation) -> None:
    """Start, stop and inspect the hub."""


hub.add_command(token)


@contextlib.contextmanager
def _running(paths: "Paths") -> Iterator["Client | None"]:
    """A client of the hub, if one runs. This never starts one."""
    from clined.host.discovery import hub_is_locked
    from clined.sdk.backends import dial_hub
    from clined.sdk.client import Client

    deadline = time.monotonic() + _STOP_SECONDS
    while True:
        if not hub_is_locked(paths):  # a connection to systemd's socket would start one
            yield None
            return
        try:
            transport = dial_hub(paths)
            break
        except ConnectionError:
            if time.monotonic() > deadline:
                raise HubUnavailableError(f"the hub does not answer: see {paths.hub_log}") from None
            time.sleep(0.01)
    with Client(transport, name="clined-cli") as client:
        yield client


def _start(call: Invocation) -> None:
    from clined.host.launch import start_hub

    record = start_hub(call.paths)
    shown = {"url": record["url"], "authToken": record["authToken"], "pid": record["pid"]}
    call.report(shown, record["url"])


@hub.command()
@shared
def start(call: Invocation) -> None:
    """Start the hub, unless it is running, and print its address."""
    _start(call)


hub.add_command(start, "ensure")


def stop_hub(paths: "Paths", mode: str) -> "Json | None":
    """The hub's last status; None if none was running."""
    from clined.host import processes

    with _running(paths) as client:
        if client is None:
            return None
        status = client.call("hub.stop", mode=mode)
    process, deadline = processes.identify(status["pid"]), time.monotonic() + _STOP_SECONDS
    while processes.alive(process):
        if time.monotonic() > deadline:
            raise HubUnavailableError(
                f"the hub (pid {status['pid']}) has not stopped: see {paths.hub_log}"
            )
        time.sleep(0.004)
    return status


@hub.command()
@click.option("--abort", is_flag=True, help="End open runs instead of pausing them.")
@shared
def stop(call: Invocation, abort: bool) -> None:
    """Stop the hub. Tools are ended, and runs go on at the next start."""
    from clined.host.systemd import manager

    status = stop_hub(call.paths, "abort" if abort else "pause")
    if manager.serves(call.paths):
        manager.stop()
    runs = status["activeRpcTurns"] if status else 0
    if runs:
        fate = "aborted" if abort else "paused until the next start"
        complain(f"{runs} open run{' is' if runs == 1 else 's are'} {fate}")
    result = {
        "stopped": True,
        "wasRunning": status is not None,
        "aborted" if abort else "paused": runs,
    }
    call.report(result, "The hub has stopped." if status else "No hub was running.")


@hub.command()
@shared
def restart(call: Invocation) -> None:
    """Replace the hub. Runs and their tools go on meanwhile."""
    from clined.host.systemd import manager

    if manager.serves(call.paths):
        manager.start("restart")
    else:
        stop_hub(call.paths, "handover")
    _start(call)


@hub.command()
@shared
def status(call: Invocation) -> None:
    """Print the hub's state, as JSON."""
    from clined.host.discovery import read_record

    with call.connect() if call.is_remote else _running(call.paths) as client:
        state = client.call("hub.status") if client else {}
    url = call.remote if call.is_remote else (read_record(call.paths.record) or {}).get("url")
    address = {"url": url} if state else {}
    print_json({"running": bool(state), **address, "cliVersion": __version__, **state})


@hub.command()
@click.option("--off", is_flag=True, help="Take new work again.")
@click.option("--reason", help="Noted in the hub's log.")
@shared
def drain(call: Invocation, off: bool, reason: str | None) -> None:
    """Refuse new work, and let open runs finish."""
    from clined.sdk.backends import not_running

    with call.connect() if call.is_remote else _running(call.paths) as client:
        if client is None:
            raise not_running(call.paths)
        state = client.call("hub.drain", draining=not off, reason=reason)
    call.report(
        state,
        "The hub takes new work." if off else f"Draining; open runs: {state['activeRpcTurns']}.",
    )


@hub.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing new entries.")
@click.option("-n", "--lines", type=click.IntRange(min=0), default=50, show_default=True)
@shared
def logs(call: Invocation, follow: bool, lines: int) -> None:
    """Print the end of the hub's own log."""
    if follow or call.paths.hub_log.exists():
        os.execvp(
            "tail", ["tail", "-n", str(lines), *(["-F"] if follow else []), str(call.paths.hub_log)]
        )
    complain(f"there is no {call.paths.hub_log} yet")


@hub.command()
@click.option(
    "--idle-exit",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Exit after being idle this long.",
)
@click.option("--detached", is_flag=True, hidden=True)
@shared
def serve(call: Invocation, idle_exit: float | None, detached: bool) -> int:
    """Run the hub in the foreground."""
    from clined.cli.serve import run_hub

    sys.modules["rich"] = None  # type: ignore[assignment]  # or structlog loads 4 MB of it, unused
    return run_hub(call.paths, idle_exit=idle_exit, detached=detached)
