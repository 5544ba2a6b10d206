"""A session's settings as an editor's modes, options and MCP servers."""

from collections.abc import Sequence
from typing import Any

from acp import schema

from clined.cli.shared import complain
from clined.core.errors import UsageError
from clined.core.messages import Json
from clined.core.spec import RunSpec

_MODES = {"plan": "Investigate without changing files", "act": "Use all tools"}
_APPROVALS = {"false": "Ask before each tool", "true": "Run tools without asking"}


def _modes(spec: RunSpec) -> dict[str, str]:
    return _MODES | ({"yolo": "Act alone, without questions"} if spec.mode == "yolo" else {})


def modes(spec: RunSpec) -> schema.SessionModeState:
    available = [
        schema.SessionMode(id=mode, name=mode.title(), description=about)
        for mode, about in _modes(spec).items()
    ]
    return schema.SessionModeState(current_mode_id=spec.mode, available_modes=available)


def options(spec: RunSpec) -> list[schema.SessionConfigOptionSelect]:
    rows = (
        ("mode", "Mode", "mode", spec.mode, {mode: mode.title() for mode in _modes(spec)}),
        ("provider", "Provider", None, spec.provider, {spec.provider: spec.provider}),
        ("model", "Model", "model", spec.model, {spec.model: spec.model}),
        ("auto_approve", "Approvals", None, str(spec.auto_approve).lower(), _APPROVALS),
    )
    return [
        schema.SessionConfigOptionSelect(
            id=option,
            name=name,
            category=category,
            current_value=current,
            options=[
                schema.SessionConfigSelectOption(value=value, name=label)
                for value, label in choices.items()
            ],
        )
        for option, name, category, current, choices in rows
    ]


def change(option: str, value: str | bool) -> Json:
    """The run options that an editor's choice stands for."""
    if option in ("mode", "provider", "model"):
        return {option: str(value)}
    if option == "auto_approve" and (choice := str(value).lower()) in _APPROVALS:
        return {option: choice == "true"}
    raise UsageError(f"{option!r} cannot be {value!r}: choose among the session's configOptions")


def mcp_entries(servers: Sequence[Any], *, remote: bool) -> Json:
    """The editor's MCP servers, as a settings file would list them."""
    entries: Json = {}
    for server in servers:
        if isinstance(server, schema.McpServerHttp | schema.McpServerSse):
            kind = "sse" if isinstance(server, schema.McpServerSse) else "streamableHttp"
            headers = {header.name: header.value for header in server.headers}
            entries[server.name] = {"type": kind, "url": server.url, "headers": headers}
        elif isinstance(server, schema.McpServerStdio) and not remote:
            env = {variable.name: variable.value for variable in server.env}
            entries[server.name] = {"command": server.command, "args": server.args, "env": env}
        else:
            complain(f"the editor's MCP server {server.name} is left out: the hub cannot reach it")
    return entries
