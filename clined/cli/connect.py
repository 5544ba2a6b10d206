"""`clined connect`: a chat bot as a client of the hub."""

import importlib
from typing import Any

import click

from clined.cli.flags import run_flags, run_options
from clined.cli.options import Sectioned, together
from clined.cli.shared import Invocation, complain, shared
from clined.connectors.settings import TOKENS, Service, read_settings, read_token
from clined.core.errors import ConfigError
from clined.core.messages import Json
from clined.host import environment

_connector_flags = together(
    click.option(
        "--allowed-user-id", multiple=True, metavar="ID", help="Obey this user. May be repeated."
    ),
    click.option("--api-key", metavar="KEY", help="The model provider's key."),
    click.option("--no-tools/--enable-tools", default=None, help="Give the agent no tools."),
    click.option("--mode", type=click.Choice(["act", "plan", "yolo"]), hidden=True),
    click.option("-i", "--interactive", is_flag=True, hidden=True, expose_value=False),
    click.option("--bot-username", "--user-name", hidden=True, expose_value=False),
    run_flags,
    shared,
)


@click.group()
@shared
def connect(call: Invocation) -> None:
    """Work with agents from Telegram or Slack."""


@connect.command(cls=Sectioned)
@click.option("-k", "--bot-token", metavar="TOKEN", help="Or set TELEGRAM_BOT_TOKEN.")
@_connector_flags
def telegram(call: Invocation, bot_token: str | None, **flags: Any) -> None:
    """Serve a Telegram bot, by long polling, until stopped."""
    _serve(call, "telegram", {"TELEGRAM_BOT_TOKEN": bot_token}, flags)


@connect.command(cls=Sectioned)
@click.option("--bot-token", metavar="TOKEN", help="Or set SLACK_BOT_TOKEN.")
@click.option("--app-token", metavar="TOKEN", help="Or set SLACK_APP_TOKEN.")
@_connector_flags
def slack(call: Invocation, bot_token: str | None, app_token: str | None, **flags: Any) -> None:
    """Serve a Slack app, in Socket Mode, until stopped."""
    _serve(call, "slack", {"SLACK_BOT_TOKEN": bot_token, "SLACK_APP_TOKEN": app_token}, flags)


def _serve(call: Invocation, service: Service, given: dict[str, str | None], flags: Json) -> None:
    from clined.connectors.bridge import Bridge
    from clined.connectors.desk import Runs
    from clined.core.masking import Masker
    from clined.core.spec import Secrets
    from clined.host.resolve import resolve_secrets, resolve_spec

    try:
        module = importlib.import_module(f"clined.connectors.{service}")
    except ImportError:
        raise ConfigError(f"this needs a library: run `pip install 'clined[{service}]'`") from None
    settings = read_settings(call.paths, service)
    tokens = [read_token(call.paths, variable, token) for variable, token in given.items()]
    masker = Masker(tokens)
    listed = [*flags.pop("allowed_user_id"), *settings.allowed_users]
    allowed = {user.strip().upper() for entry in listed for user in str(entry).split(",")}

    api_key = flags.pop("api_key")
    if mode := flags.pop("mode"):
        flags[mode] = True
    if (no_tools := flags.pop("no_tools")) is not None:
        flags["enable_tools"] = not no_tools
    flags["cwd"] = flags["cwd"] or settings.cwd
    options = settings.options | run_options(flags, new_session=True)
    variables = {
        name: value
        for name, value in environment.of_client().items()
        if name not in TOKENS and masker.mask(value) == value
    }
    # What would refuse every message is better said now.
    spec = resolve_spec(call.paths, options, variables)
    resolve_secrets(call.paths, spec, Secrets(api_key, environment=variables))

    def report(text: str) -> None:
        complain(masker.mask(text))

    if not allowed:
        report("nobody is allowed yet: write to the bot, and your id is shown here")
    adapter = getattr(module, service.title())(settings.api_url, report, *tokens)
    Bridge(adapter, masker, allowed, report).serve(
        call.paths, lambda: call.connect(detached=True), Runs(options, variables, api_key)
    )
