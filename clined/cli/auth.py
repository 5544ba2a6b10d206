"""`clined auth`."""

import sys

import click

from clined.cli.shared import Invocation, shared
from clined.core.errors import UsageError
from clined.core.providers import DEFAULT_PROVIDER, provider_info, split_model
from clined.host import settings
from clined.host.resolve import check_url


@click.command()
@click.argument("name", required=False, metavar="[PROVIDER]")
@click.option("-p", "--provider", metavar="ID", help="The same as PROVIDER.")
@click.option(
    "-k", "--apikey", metavar="KEY", help="Without it, the key is asked for, or read from a pipe."
)
@click.option("-m", "--modelid", metavar="ID", help="The default model.")
@click.option("-b", "--baseurl", metavar="URL", help="The provider's address.")
@shared
def auth(
    call: Invocation,
    name: str | None,
    provider: str | None,
    apikey: str | None,
    modelid: str | None,
    baseurl: str | None,
) -> None:
    """Store a provider's key, model and address, and make it the default."""
    named, modelid = split_model(name or provider, modelid or "")
    provider = named or DEFAULT_PROVIDER
    info, stored = provider_info(provider), settings.read_providers(call.paths).of(provider)
    if not (model := modelid or stored.model or info.model):
        raise UsageError(f"provider {provider} has no default model: name one with -m")
    if baseurl:
        check_url(baseurl)
    if info.needs_key and not apikey and not (stored.api_key and (modelid or baseurl)):
        asked = sys.stdin.isatty() and click.prompt(
            f"API key for {provider}", hide_input=True, err=True
        )
        apikey = asked or sys.stdin.readline()
        if not apikey.strip() and not stored.api_key:
            raise UsageError(
                f"there is no key for {provider}: pass it with -k, or on standard input"
            )
    changes = {"apiKey": (apikey or "").strip(), "model": model, "baseUrl": baseurl}
    settings.save_provider(
        call.paths, provider, {key: value for key, value in changes.items() if value}
    )
    path = str(call.paths.providers)
    call.report(
        {"provider": provider, "model": model, "path": path},
        f"Saved {provider} ({model}) in {path}.",
    )
