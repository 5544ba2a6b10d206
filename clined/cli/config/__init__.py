"""`clined config`."""

from typing import Any

import click
import msgspec

from clined.cli.shared import Invocation, complain, shared, table
from clined.core.errors import ConfigError, UsageError
from clined.host.environment import as_text
from clined.sdk.text import one_line

KINDS = ("rules", "skills", "workflows", "hooks", "plugins", "agents", "mcp", "tools")
_READ_AT_START = ("hub", "systemd", "remote")


@click.group(invoke_without_command=True)
@shared
def config(call: Invocation) -> int:
    """Show the settings in force and where they come from, or change one."""
    return 0 if click.get_current_context().invoked_subcommand else _show(call, "")


@config.command()
@click.argument("key")
@shared
def get(call: Invocation, key: str) -> int:
    """Show one setting, such as run.max_cost, or one table."""
    from clined.cli.config import tables

    return _show(call, tables.dotted(tables.proper(tables.parse_key(as_text(key)) or ("",))))


def _show(call: Invocation, wanted: str) -> int:
    from clined.cli.config.survey import survey

    problems: list[str] = []
    found = survey(call.paths, problems.append)
    chosen = [s for s in found if not wanted or f"{s.key}.".startswith(f"{wanted}.")]
    if not chosen and not problems:
        raise UsageError(f"there is no setting {wanted}: see `clined config`")
    rows = [(s.key, s.source, one_line(_plain(s.value) or "-", 500)) for s in chosen]
    if [s.key for s in chosen] == [wanted]:
        call.report(chosen[0]._asdict(), _plain(chosen[0].value))
    elif chosen:
        call.report([s._asdict() for s in chosen], table(("SETTING", "FROM", "VALUE"), rows))
    return _status(problems)


def _plain(value: Any) -> str:
    return value or "" if isinstance(value, str | None) else msgspec.json.encode(value).decode()


def _status(problems: list[str]) -> int:
    for problem in problems:
        complain(problem)
    return ConfigError.exit_status if problems else 0


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@shared
def assign(call: Invocation, key: str, value: str) -> None:
    """Set KEY in clined.toml. VALUE is TOML, but a string needs no quotes."""
    from clined.cli.config import tables

    if len(parts := tables.parse_key(as_text(key))) < 2:
        raise UsageError("name the table and the setting, as in run.max_cost")
    tables.assign(call.paths.config, parts, as_text(value))
    _changed(call, "Set {} in", tables.dotted(parts))


@config.command()
@click.argument("key")
@shared
def unset(call: Invocation, key: str) -> None:
    """Remove a setting or a table from clined.toml."""
    from clined.cli.config import tables

    parts = tables.parse_key(as_text(key)) or ("",)
    tables.remove(call.paths.config, parts)
    _changed(call, "Removed {} from", tables.dotted(parts))


def _changed(call: Invocation, done: str, key: str) -> None:
    restart = key.partition(".")[0].lower() in _READ_AT_START
    when = " A running hub follows it after `clined hub restart`." if restart else ""
    path = str(call.paths.config)
    call.report({"key": key, "path": path}, f"{done.format(key)} {path}.{when}")


def _lister(kind: str) -> click.Command:
    @click.command(kind, help=f"List the {kind.replace('mcp', 'MCP servers')} of a run here.")
    @shared
    def command(call: Invocation) -> int:
        from clined.cli.config.inventory import LISTS
        from clined.cli.trust import default_places

        problems: list[str] = []
        items = list(LISTS[kind](default_places(call, "."), problems.append))
        rows = [[one_line(item[key], 300) for key in ("name", "path", "note")] for item in items]
        call.report(items, table(("NAME", "FROM", "NOTE"), rows) if rows else "There are none.")
        return _status(problems)

    return command


for _kind in KINDS:
    config.add_command(_lister(_kind))
