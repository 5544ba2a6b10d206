"""`clined mcp`."""

import os
import re
import shlex
from collections.abc import Iterable

import click

from clined.cli.shared import Invocation, complain, shared, table
from clined.cli.trust import default_places
from clined.core.errors import ConfigError, UsageError
from clined.core.messages import Json
from clined.host import environment, mcp_settings, trust
from clined.host.mcp_settings import TRANSPORTS, Listed, Server
from clined.host.places import Places
from clined.sdk.text import one_line


@click.group()
@shared
def mcp(call: Invocation) -> None:
    """Add, remove, list and test MCP servers."""


def _pairs(flag: str, words: Iterable[str], pattern: str, form: str) -> dict[str, str]:
    found = [re.fullmatch(pattern, word) for word in words]
    if not all(found):
        raise UsageError(f"write {flag} as {form}")
    return {pair[1]: pair[2] for pair in found if pair}


@mcp.command()
@click.argument("name")
@click.argument("target", nargs=-1, required=True, metavar="URL | -- COMMAND [ARG]...")
@click.option(
    "--transport",
    type=click.Choice(list(TRANSPORTS), case_sensitive=False),
    metavar="stdio|http|sse",
    help="[default: stdio for a command; for a URL, whichever the server speaks]",
)
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="Send this header.")
@click.option("-e", "--env", multiple=True, metavar="NAME=VALUE", help="Set this variable.")
@click.option("--timeout", type=float, metavar="SECONDS", help="For each call.  [default: 60]")
@click.option("--auto-approve", multiple=True, metavar="TOOL", help="Never ask about this tool.")
@click.option("-y", "--yes", is_flag=True, help="Replace a server of the same name.")
@shared
def add(
    call: Invocation,
    name: str,
    target: tuple[str, ...],
    transport: str | None,
    header: tuple[str, ...],
    env: tuple[str, ...],
    timeout: float | None,
    auto_approve: tuple[str, ...],
    yes: bool,
) -> None:
    """Add a server to your settings."""
    first, *arguments = map(environment.as_text, target)
    kind = TRANSPORTS.get(transport or "", "" if "://" in first else "stdio")
    if (header and kind == "stdio") or (kind != "stdio" and (env or arguments)):
        raise UsageError("--header is for a URL; --env and arguments are for a command")
    fields: Json
    if kind == "stdio":
        command = os.path.abspath(first) if "/" in first and first[0] != "~" else first
        variables = _pairs("--env", env, r"(?s)([^=]+)=(.*)", "NAME=VALUE")
        fields = {"command": command, "args": arguments, "env": variables}
    else:
        headers = _pairs("--header", header, r"([A-Za-z0-9_-]+)[:=] *([ -~]*?) *", "'NAME: VALUE'")
        fields = {"url": first, "headers": headers}
    fields = {key: value for key, value in ({"type": kind} | fields).items() if value}
    # Cline wants a type in the nested shape, and takes a bare URL in the flat one.
    entry: Json = {"transport": fields} if kind else fields
    entry |= {"timeout": timeout} if timeout is not None else {}
    entry |= {"autoApprove": auto_approve} if auto_approve else {}
    mcp_settings.parse(entry, f"server {name}")
    places = default_places(call, ".", {"workspace_code": False})
    if not yes and name in mcp_settings.servers(places, lambda problem: None):
        raise UsageError(f"there is a server {name!r} already: pass --yes to replace it")
    mcp_settings.save(places.mcp_settings, name, entry)
    call.report(
        {"name": name, "path": str(places.mcp_settings)},
        f"Added {name} to {places.mcp_settings}. Try it with `clined mcp test {name}`.",
    )


@mcp.command()
@click.argument("name")
@shared
def remove(call: Invocation, name: str) -> None:
    """Remove a server from your settings."""
    path = default_places(call, ".").mcp_settings
    if not mcp_settings.save(path, name, None):
        raise UsageError(f"there is no server {name!r} in {path}: see `clined mcp list`")
    call.report({"name": name, "path": str(path)}, f"Removed {name}.")


mcp.add_command(add, "install")
mcp.add_command(remove, "uninstall")


def _masked(server: Server, text: str) -> str:
    from clined.agent.mcp.secrets import secrets_of
    from clined.core.masking import MASK

    for secret in sorted(secrets_of(server), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def described(name: str, entry: Listed) -> Json:
    """An entry without its secrets."""
    server = entry.server
    return {
        "name": name,
        "type": server.type or "auto",
        "target": _masked(server, server.url or shlex.join([server.command, *server.args])),
        "env": list(server.env),
        "headers": list(server.headers),
        "disabled": server.disabled,
        "timeout": server.timeout,
        "autoApprove": server.auto_approve,
        "path": str(entry.source),
    }


@mcp.command("list")
@shared
def list_servers(call: Invocation) -> int:
    """List the servers that a run here would use."""
    problems: list[str] = []
    listed = mcp_settings.servers(default_places(call, "."), problems.append)
    servers = [described(name, entry) for name, entry in listed.items()]
    rows = [
        [one_line(text, 500) for text in (s["name"], s["type"], state, s["target"], s["path"])]
        for s in servers
        for state in ["disabled" if s["disabled"] else "enabled"]
    ]
    text = table(("NAME", "TYPE", "STATE", "TARGET", "FROM"), rows)
    call.report(servers, text if rows else "There are no MCP servers: see `clined mcp add -h`.")
    for problem in problems:
        complain(problem)
    return ConfigError.exit_status if problems else 0


@mcp.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@shared
def test(call: Invocation, names: tuple[str, ...]) -> int:
    """Start servers and list their tools. Exits 1 if one of them fails."""
    places = default_places(call, ".")
    problems: list[str] = []
    listed = mcp_settings.servers(places, problems.append)
    for problem in problems:
        complain(problem)
    if unknown := [name for name in names if name not in listed]:
        raise UsageError(f"there is no server {unknown[0]!r}: see `clined mcp list`")
    chosen = {n: e for n, e in listed.items() if (n in names if names else not e.server.disabled)}
    if any(entry.source != places.mcp_settings for entry in chosen.values()):
        trust.require(places, ["mcp"])
    results = probe(places, {name: entry.server for name, entry in chosen.items()})
    lines = [
        f"{r['name']}: failed: {r['error']}"
        if r["error"]
        else f"{r['name']}: ok, {len(r['tools'])} tools: {', '.join(r['tools'])}"
        for r in results
    ]
    call.report(results, "\n".join(lines) or "There are no MCP servers to test.")
    return int(any(result["error"] for result in results) or bool(problems and not names))


def probe(places: Places, servers: dict[str, Server]) -> list[Json]:
    """Start `servers` side by side, ask for their tools, and end all that they started."""
    from clined.agent.mcp.connection import Connection
    from clined.core.spec import Secrets
    from clined.host import processes

    marker = environment.marker(places.paths, f"mcp-test-{os.getpid()}")
    variables = environment.for_run(places.spec, Secrets(environment=environment.of_client()))
    variables[environment.MARKER] = marker
    results: dict[str, Json] = {
        name: {"name": name, "tools": [], "error": None} for name in servers
    }
    connections = {}
    try:
        for name, server in servers.items():
            try:
                connections[name] = Connection(
                    server.expanded(variables), places.spec.cwd, variables
                )
            except ConfigError as error:
                results[name]["error"] = str(error)
        for name, connection in connections.items():
            connection.started.result()
            results[name]["tools"] = [tool.name for tool in connection.tools]
            if connection.problem:
                results[name]["error"] = _masked(connection.server, connection.problem)
    finally:
        for connection in connections.values():
            connection.close()
        for connection in connections.values():
            connection.join(0.5)
        processes.end_session(marker, None)
    return list(results.values())
