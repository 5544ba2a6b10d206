"""What `doctor` checks. No check starts a hub or mends anything.

A problem stops runs or loses them. A warning means that they work with less than they could.
"""

import contextlib
import os
import shutil
import socket
from collections.abc import Callable
from typing import Literal

import apsw
from msgspec import Struct, structs

from clined.agent.guards import sandbox
from clined.cli.config import tables
from clined.core.errors import ClinedError, MissingKeyError
from clined.core.providers import DEFAULT_PROVIDER, provider_info, split_model
from clined.core.spec import Secrets
from clined.host import cgroups, discovery, settings
from clined.host.paths import Paths
from clined.host.resolve import resolve_secrets, resolve_spec
from clined.host.systemd import lingering, manager
from clined.host.systemd.service import UNIT
from clined.hub.listeners import HOST, wanted_port
from clined.store.log import COLUMNS, Log, record_from

_LOW_DISK = 1 << 30
_NO_DISK = 32 << 20
_JOURNAL = "`journalctl --user -u 'clined*'` says why"


class Finding(Struct, frozen=True):
    state: Literal["ok", "warning", "problem"]
    text: str
    cure: str | None = None
    check: str = ""


def _settings(paths: Paths) -> Finding:
    for name, given in tables.written(paths.config).items():
        tables.checked(name, given, paths.config, settings.read_text(paths.config))
    return Finding("ok", str(paths.config) if paths.config.exists() else "the defaults")


def _units(paths: Paths) -> Finding:
    detached = "the hub runs detached, and does not come back after a reboot"
    if not manager.is_for(paths):
        return Finding("warning", detached, "use ~/.cline/data, the one folder that systemd serves")
    if not manager.reachable():
        return Finding("warning", detached, "log in where systemd runs, with libpam-systemd")
    if not (file := manager.unit_file()):
        return Finding("warning", detached, "run `clined service install`")
    listed = manager.systemctl("list-units", "--failed", "--plain", "--no-legend", "clined*")
    # The port has a check of its own.
    if failed := {line.split()[0] for line in listed.splitlines()} - {"clined-tcp.socket"}:
        names = " ".join(sorted(failed))
        return Finding(
            "problem", f"failed: {names}", f"{_JOURNAL}; then `systemctl --user restart {names}`"
        )
    state = manager.show(UNIT, "ActiveState", "SubState")
    if state["SubState"] == "auto-restart":
        return Finding("problem", "the hub has exited, and is being restarted", _JOURNAL)
    if state["ActiveState"] == "inactive" and discovery.hub_is_locked(paths):
        return Finding("warning", detached, "run `clined hub restart`")
    if not lingering.starts_at_boot():
        return Finding("warning", "the hub does not start at boot", "run `clined service install`")
    return Finding("ok", f"{file} is {state['ActiveState']}, and starts at boot")


def _lingering(paths: Paths) -> Finding:
    if not manager.serves(paths):
        return Finding("ok", "not needed without the service")
    if lingering.is_on():
        return Finding("ok", "runs go on after a logout")
    return Finding("problem", "runs stop ten seconds after your last logout", lingering.cure())


def _cgroups(paths: Paths) -> Finding:
    if not manager.serves(paths):
        return Finding("warning", "memory, CPU and tasks are not limited", "see `units`, above")
    if not (cgroups.ROOT / "cgroup.controllers").exists():
        return Finding("warning", "no cgroup v2", "boot with systemd.unified_cgroup_hierarchy=1")
    if missing := {"cpu", "memory", "pids"} - cgroups.delegated():
        return Finding(
            "warning",
            f"not delegated to you: {', '.join(sorted(missing))}",
            "run `sudo systemctl edit user@.service`, set Delegate=cpu memory pids, and reboot",
        )
    return Finding("ok", "memory, CPU and tasks are limited for each session")


def _sandbox(paths: Paths) -> Finding:
    if not (bwrap := shutil.which("bwrap")):
        return Finding("warning", "bubblewrap is missing", "run `sudo apt install bubblewrap`")
    if obstacle := sandbox.probe(bwrap):
        return Finding("warning", obstacle, "allow unprivileged user namespaces")
    return Finding("ok", "bubblewrap works")


def _port(paths: Paths) -> Finding:
    running, managed = discovery.hub_is_locked(paths), manager.serves(paths)
    move = "`systemctl --user edit clined-tcp.socket`" if managed else "CLINE_HUB_PORT"
    if running and (record := discovery.read_record(paths.record)):
        if record == discovery.read_record(paths.stock_record):
            return Finding("ok", f"the hub listens on {HOST}:{record['port']}")
        return Finding(
            "warning",
            f"another hub had the usual port or lock, so Cline's clients miss {record['url']}",
            f"stop it, or choose another port with {move}; then run `clined hub restart`",
        )
    if managed:
        tcp = manager.show("clined-tcp.socket", "ActiveState", "Listen")
        if tcp["ActiveState"] == "active":
            return Finding("ok", f"systemd listens on {tcp['Listen']}")
    try:
        socket.create_server((HOST, port := wanted_port())).close()
    except OSError:
        return Finding(
            "warning",
            f"port {port} is taken, so the hub will take another",
            f"stop what `ss -ltnp 'sport = {port}'` shows, or choose another with {move}",
        )
    return Finding("ok", f"port {port} is free" if port else "the hub will take any free port")


def _key(paths: Paths) -> Finding:
    named, _ = split_model(settings.run_defaults(paths).get("provider"), "")
    provider = named or settings.read_providers(paths).last_used_provider or DEFAULT_PROVIDER
    if not provider_info(provider).needs_key:
        return Finding("ok", f"{provider} needs none")
    spec = resolve_spec(paths, {"cwd": "/"}, os.environ)
    try:
        resolve_secrets(paths, spec, Secrets(environment=dict(os.environ)))
    except MissingKeyError as error:
        cause, _, cure = str(error).partition(": ")
        return Finding("problem", cause, cure)
    try:
        resolve_secrets(paths, spec, Secrets())
    except ClinedError:
        return Finding(
            "warning",
            f"the key for {spec.provider} is only in this shell, so a reboot interrupts its runs",
            f"run `clined auth {spec.provider}`",
        )
    return Finding("ok", f"a key for {spec.provider} is stored")


def _disk(paths: Paths) -> Finding:
    folder = next(place for place in (paths.data, *paths.data.parents) if place.exists())
    if not os.access(folder, os.W_OK | os.X_OK):
        return Finding("problem", f"{folder} cannot be written", "make it yours, with mode 0700")
    free = shutil.disk_usage(folder).free
    text = f"{free / 2**30:.1f} GiB free in {folder}"
    if free < _LOW_DISK:
        state: Literal["warning", "problem"] = "problem" if free < _NO_DISK else "warning"
        return Finding(state, text, "free some space: all work waits while the disk is full")
    return Finding("ok", text)


def _log(paths: Paths) -> Finding:
    if not paths.log.exists():
        return Finding("ok", "there is none yet")
    with contextlib.closing(Log(paths.log)) as log:
        for row in log.db.execute(f"SELECT {COLUMNS} FROM events ORDER BY sequence DESC LIMIT 100"):
            record_from(row)
    size = paths.log.stat().st_size / 1e6
    return Finding("ok", f"{size:,.1f} MB, and its end is sound; `clined verify` checks all of it")


# Each check, and the cure for an error that it meets.
_CHECKS: dict[str, tuple[Callable[[Paths], Finding], str]] = {
    "settings": (_settings, "correct the file"),
    "units": (_units, "see `systemctl --user status`"),
    "lingering": (_lingering, "see `loginctl user-status`"),
    "cgroups": (_cgroups, "see `systemctl --user status`"),
    "sandbox": (_sandbox, "reinstall bubblewrap"),
    "port": (_port, "correct or unset CLINE_HUB_PORT"),
    "key": (_key, "run `clined auth`"),
    "disk": (_disk, "check the data folder's permissions"),
    "log": (_log, "run `clined verify`, and `clined restore` if it finds damage"),
}


def examine(paths: Paths) -> list[Finding]:
    findings = []
    for name, (check, cure) in _CHECKS.items():
        try:
            found = check(paths)
        except (ClinedError, OSError, apsw.Error) as error:
            found = Finding("problem", str(error), cure)
        findings.append(structs.replace(found, check=name))
    return findings
