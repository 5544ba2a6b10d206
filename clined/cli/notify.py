"""`clined notify-test`."""

import click

from clined.cli.shared import Invocation, shared
from clined.core.errors import ClinedError, ConfigError


@click.command()
@click.argument("name", required=False)
@shared
def notify_test(call: Invocation, name: str | None) -> int:
    """Send a test message to a notification target, or to each."""
    from clined.core.notices import Notice
    from clined.host import notify

    targets = {k: v for k, v in notify.read_targets(call.paths).items() if name in (None, k)}
    if not targets:
        raise ConfigError(f"there is no [notify.{name or 'NAME'}] table in {call.paths.config}")
    results = []
    for key, target in targets.items():
        try:
            notify.send(target, Notice("ended", "A test from clined", f"This is target {key}."))
        except ClinedError as error:
            results.append({"target": key, "sent": False, "error": str(error)})
        else:
            results.append({"target": key, "sent": True})
    call.report(results, "\n".join(f"{r['target']}: {r.get('error', 'sent')}" for r in results))
    return 0 if all(result["sent"] for result in results) else 1
