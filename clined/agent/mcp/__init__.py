"""Offers the tools of MCP servers. A server that fails is reported, and the run goes on.

Servers start side by side and outlive a run while its spoke lingers. The SDK is imported only
when there is a server to start.
"""

import importlib
import time
from typing import TYPE_CHECKING

from msgspec import structs

from clined.agent.extension import Context, Extension, Invocation, Outcome, Tool
from clined.agent.guards import sandbox
from clined.agent.mcp import shapes
from clined.agent.mcp.secrets import secrets_of
from clined.core.errors import ClinedError, ConfigError
from clined.core.messages import Json
from clined.host import mcp_settings, trust
from clined.host.mcp_settings import Listed, McpSettings, Server
from clined.host.paths import Paths
from clined.host.settings import read_table

if TYPE_CHECKING:
    import mcp_types as types

    from clined.agent.mcp.connection import Connection

_PARTING_SECONDS = 0.5  # for servers to exit by themselves; what is left ends with the spoke


def warm_up(paths: Paths) -> None:
    """Import the SDK before spokes are forked, if the user has servers: they then share it."""
    if any(not entry.server.disabled for entry in mcp_settings.usual(paths).values()):
        importlib.import_module("clined.agent.mcp.connection")


class Mcp(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._connections: dict[str, Connection] = {}
        self._listed: dict[str, list[types.Tool]] = {}
        self._reported: set[str] = set()

    def load(self) -> None:
        wanted = self._wanted()
        for name, old in list(self._connections.items()):
            if old.problem or old.server != wanted.get(name):
                self._connections.pop(name).close()
        self._listed, self._reported = {}, set()
        self._connections = {
            name: self._connections.get(name) or self._connect(server)
            for name, server in wanted.items()
        }
        if self._connections:
            self._await_start()

    def _wanted(self) -> dict[str, Server]:
        context = self.context
        listed = mcp_settings.servers(context.places, context.notice)
        if listed:
            trust.require(context.places, ["mcp"])
        for name, given in context.secrets.mcp_servers.items():
            try:
                server = mcp_settings.parse(given, f"the client's MCP server {name}")
                listed.setdefault(name, Listed(server, context.places.mcp_settings))
            except ConfigError as error:
                context.notice(f"{error}. The server is left out.")
        wanted = {}
        for name, entry in listed.items():
            context.masker.add(secrets_of(entry.server))
            if context.spec.enable_tools and not entry.server.disabled:
                try:
                    wanted[name] = self._prepared(entry)
                except ClinedError as error:
                    context.notice(f"MCP server {name} is not available: {error}")
        return wanted

    def _prepared(self, entry: Listed) -> Server:
        context = self.context
        server = entry.server.expanded(context.environment)
        context.masker.add(secrets_of(server))
        own = entry.source == context.places.mcp_settings
        if own or server.type != "stdio" or not context.spec.sandbox:
            return server
        # The agent can edit the files that a repository's command runs.
        folder = str(context.resolve(server.cwd or "."))
        inner = ["/usr/bin/env", "-C", folder, server.command, *server.args]
        command, *args = sandbox.confined(context, inner)
        return structs.replace(server, command=command, args=tuple(args), cwd=None)

    def _connect(self, server: Server) -> "Connection":
        from clined.agent.mcp.connection import Connection

        return Connection(server, self.context.spec.cwd, self.context.environment)

    def _await_start(self) -> None:
        from clined.agent.mcp.connection import await_done

        context = self.context
        patience = read_table(context.paths, "mcp", McpSettings).wait
        deadline = time.monotonic() + patience
        # Calls that another spoke left open cannot do without their tools.
        owed = any("__" in call.use.name for call in context.journal.run.calls.values())
        for name, connection in self._connections.items():
            await_done(
                connection.started, lambda: self._alive() and (owed or time.monotonic() < deadline)
            )
            if not connection.started.done():
                context.notice(
                    f"MCP server {name} has not started in {patience:g} s. "
                    "The run goes on, and gets its tools if it does."
                )

    def _alive(self) -> bool:
        """Raises `Cancelled` if the run has been ended."""
        return self.context.journal.wait(lambda: True)

    def tools(self) -> list[Tool]:
        offered: dict[str, Tool] = {}
        for name, connection in self._connections.items():
            if connection.problem and name not in self._reported:
                self._reported.add(name)
                self.context.notice(f"MCP server {name} is not available: {connection.problem}")
            # While a lost server starts again, its tools stay on offer.
            self._listed[name] = connection.tools or self._listed.get(name, [])
            for listed in self._listed[name]:
                full = f"{name}__{listed.name}"
                label = shapes.legal(f"{full} ({name})" if full in offered else full)
                offered[label] = self._tool(label, name, listed)
        planning = self.context.spec.mode == "plan"
        return [t for t in offered.values() if not planning or t.read_only or t.pre_approved]

    def _tool(self, label: str, server: str, listed: "types.Tool") -> Tool:
        schema, names = shapes.schema(listed.input_schema)

        def run(call: Invocation, input: Json) -> Outcome:
            if (connection := self._connections[server]).problem:
                connection = self._connections[server] = self._connect(connection.server)
                self._reported.discard(server)
            arguments = {names.get(key, key): value for key, value in input.items()}
            return shapes.outcome(connection.call(listed.name, arguments, self._alive))

        return Tool(
            label,
            listed.description or listed.title or listed.name,
            schema,
            run,
            read_only=bool(listed.annotations and listed.annotations.read_only_hint),
            pre_approved=listed.name in self._connections[server].server.auto_approve,
        )

    def close(self) -> None:
        deadline = time.monotonic() + _PARTING_SECONDS
        for connection in self._connections.values():
            connection.close()
        for connection in self._connections.values():
            connection.join(max(deadline - time.monotonic(), 0))
