"""`clined dashboard`: a link that signs a browser in to the hub's own page."""

import getpass
import os
import shlex
import shutil
import subprocess

import click

from clined.cli.shared import Invocation, complain, shared
from clined.core.errors import HubUnavailableError
from clined.host import discovery


@click.command()
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option(
    "-c",
    "--cwd",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    default=".",
    help="The folder that the page offers for a new run.",
)
@click.option("--sign-out", is_flag=True, help="Sign every browser out, and end unused links.")
@shared
def dashboard(call: Invocation, no_open: bool, cwd: str, sign_out: bool) -> None:
    """Open the dashboard in a browser, by a link that works once."""
    paths = call.paths
    with call.connect(detached=True) as client:
        if sign_out:
            ended = client.call("dashboard.sign_out")
            call.report(ended, f"Browsers signed out: {ended['signedOut']}.")
            return
        link = client.call("dashboard.link", cwd=cwd)
        if not (record := discovery.read_record(paths.record)):
            raise HubUnavailableError("the hub is stopping: run `clined hub start`, and try again")
    url = f"http://{record['host']}:{record['port']}{link['path']}"
    tunnel = _tunnel(record["host"], record["port"])
    call.report({"url": url, "expiresInSeconds": link["expiresInSeconds"], "tunnel": tunnel}, url)
    if call.json:
        return
    life = f"it works once, within {link['expiresInSeconds'] // 60} minutes"
    if tunnel:
        complain(f"run this on your own machine, then open the link there ({life}):\n  {tunnel}")
    elif not no_open and _open(url):
        complain(f"opening this link in your browser; {life}")
    else:
        complain(f"open this link in a browser on this machine; {life}")


def _tunnel(host: str, port: int) -> str | None:
    """Over SSH, the command that brings the hub's port to the user's own machine."""
    match os.environ.get("SSH_CONNECTION", "").split():
        case [_, _, address, ssh_port]:
            options = [] if ssh_port == "22" else ["-p", ssh_port]
            login = f"{getpass.getuser()}@{address}"
            return shlex.join(["ssh", "-N", "-L", f"{port}:{host}:{port}", *options, login])
    return None


def _open(url: str) -> bool:
    """Not through `webbrowser`, which falls back on text browsers that would take the terminal."""
    has_screen = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    program = shutil.which(os.environ.get("BROWSER") or ("xdg-open" if has_screen else ""))
    if program:
        null = subprocess.DEVNULL
        subprocess.Popen(
            [program, url], stdin=null, stdout=null, stderr=null, start_new_session=True
        )
    return bool(program)
