"""A hub as a process: it listens, publishes its record, and stops when asked to."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable
from pathlib import Path

from clined import __version__
from clined.core.errors import ConfigError
from clined.core.messages import Json
from clined.host import discovery
from clined.host.logs import log
from clined.host.paths import Paths
from clined.host.systemd.service import notify
from clined.hub import pages, web
from clined.hub.features import SERVICES
from clined.hub.hub import Hub, StopMode
from clined.hub.listeners import HOST, Listeners, open_listeners
from clined.hub.metrics import Meter
from clined.hub.permanence import Permanence
from clined.protocol.launcher import Launcher

ROUTE_MODULES = (pages,)  # not in `features`: a local hub imports no server
_CHECK_SECONDS = 1.0


async def serve(
    paths: Paths,
    launcher: Launcher,
    *,
    managed: bool,
    idle_exit: float | None,
    on_ready: Callable[[], None],
) -> StopMode:
    """Run until stopped. The caller holds the hub's lock. `managed` means by systemd."""
    hub = Hub(paths, launcher, [*SERVICES, Meter, *([Permanence] if managed else [])], local=False)
    if not hub.log.locks.claim_hub():
        raise ConfigError(f"a hub under another CLINE_DIR is already running for {paths.data}")
    hub.loop.set_exception_handler(_log_failure)
    for number in (signal.SIGTERM, signal.SIGINT):
        hub.loop.add_signal_handler(number, hub.request_stop, "pause")
    hub.loop.add_signal_handler(signal.SIGUSR1, hub.request_stop, "handover")
    hub.loop.add_signal_handler(signal.SIGHUP, lambda: None)

    listeners = open_listeners(paths)
    record = _record(hub, listeners)
    places = [paths.record, *([paths.stock_record] if listeners.stock_lock else [])]
    front = web.Web(hub, record)
    await hub.start()
    for listener in (listeners.unix, listeners.tcp):
        await front.listen(listener)
    for place in places:
        discovery.publish(place, record)
    on_ready()
    notify("READY=1", status=_summary(hub))
    hub.tasks.spawn(_keep_watch(hub, record, places, idle_exit))

    mode = await hub.stop_requested
    notify("STOPPING=1", status="Restarting" if mode == "handover" else "Stopping")
    front.stop_listening()
    if mode != "handover":
        discovery.keep_file(paths).unlink(missing_ok=True)
    await hub.stop(mode)
    for place in places:
        discovery.withdraw(place, hub.id)
    if paths.hub_lock.exists():
        log.info("hub stopped", mode=mode)
    return mode


def _summary(hub: Hub) -> str:
    """The line that `systemctl status` shows."""
    runs = sum(session.run is not None for session in hub.sessions.live.values())
    state = (
        "Cannot write the log" if hub.recorder.trouble else "Draining" if hub.draining else "Ready"
    )
    queued = len(hub.supervisor.pool.waiting)
    return f"{state}; open runs: {runs}, waiting for a spoke: {queued}, clients: {len(hub.peers)}"


def _record(hub: Hub, listeners: Listeners) -> Json:
    record = web.public_record(hub, "ws", HOST, listeners.tcp.getsockname()[1])
    return record | {
        "authToken": hub.access.owner_token,
        "socketPath": listeners.unix.getsockname(),
    }


async def _keep_watch(hub: Hub, record: Json, places: list[Path], idle_exit: float | None) -> None:
    await asyncio.sleep(0.1)  # the first entry imports structlog; the first client goes ahead
    log.info("hub started", version=__version__, url=record["url"], pid=record["pid"])
    needed, kept = time.monotonic(), discovery.keep_file(hub.paths)
    while hub.paths.hub_lock.exists():  # without it, the data folder was removed
        for place in places:
            if not place.exists():  # installing stock Cline renames its record
                with contextlib.suppress(OSError):
                    discovery.publish(place, record)
        notify("WATCHDOG=1", status=_summary(hub))
        if hub.peers or not hub.idle or any(service.keeps_hub_up for service in hub.services):
            needed = time.monotonic()
        elif idle_exit is not None and time.monotonic() > needed + idle_exit and not kept.exists():
            break
        await asyncio.sleep(_CHECK_SECONDS)
    hub.request_stop("pause")


def _log_failure(loop: asyncio.AbstractEventLoop, context: Json) -> None:
    log.error(context["message"], exc_info=context.get("exception"))
