"""`clined service`: handing the hub to the user's systemd, and taking it back."""

import click

from clined.cli.shared import Invocation, complain, shared
from clined.core.errors import ConfigError, ServiceError
from clined.host import launch
from clined.host.paths import Paths
from clined.host.systemd import lingering, manager, units
from clined.host.systemd.service import UNIT


@click.group()
@shared
def service(call: Invocation) -> None:
    """Run the hub as a systemd user service."""


def _require_manager(paths: Paths) -> None:
    if not manager.is_for(paths):
        raise ConfigError(
            f"the service is for your login's ~/.cline/data alone, not {paths.data}: "
            "use `clined hub start` for this one"
        )
    if not manager.reachable():
        raise ServiceError(
            "no systemd runs for this user: log in over SSH or at a console, "
            "or use `clined hub start` where there is no systemd"
        )


@service.command()
@shared
def install(call: Invocation) -> None:
    """Install and start the units. Runs of a hub that is up go on."""
    _require_manager(call.paths)
    if units.is_packaged():
        units.remove(manager.own_units())
        files = [manager.PACKAGED_UNITS / unit.name for unit in units.originals()]
    else:
        files = units.write(manager.own_units())
    manager.systemctl("reenable", UNIT)
    manager.systemctl("daemon-reload")
    if manager.show(UNIT, "MainPID")["MainPID"] == "0":
        launch.displace_hub(call.paths)  # now, so that the port is free for the socket unit
    manager.start("restart")
    try:
        if not lingering.is_on():
            lingering.turn_on()
    except ServiceError as error:
        complain(str(error))
    lasts = lingering.is_on()
    call.report(
        {"units": list(map(str, files)), "lingering": lasts},
        f"The hub runs under systemd, from {'boot' if lasts else 'login'} on. "
        f"Its units are in {files[0].parent}.",
    )


@service.command()
@shared
def uninstall(call: Invocation) -> None:
    """Stop and remove the units. Data stays, and open runs go on at the next start."""
    _require_manager(call.paths)
    if manager.unit_file():
        manager.stop()
        manager.systemctl("stop", "clined*")
    if enabled := units.enabled():
        manager.systemctl("disable", *enabled)
    removed = units.remove(manager.own_units())
    manager.systemctl("daemon-reload")
    if remaining := manager.unit_file():
        complain(f"new work still starts {remaining}: `systemctl --user mask clined` prevents that")
    if lingering.is_on():
        complain("lingering stays on, as other services may need it: `loginctl disable-linger`")
    call.report(
        {"removed": list(map(str, removed)), "disabled": enabled},
        f"The service is stopped and disabled; unit files removed: {len(removed)}.",
    )
