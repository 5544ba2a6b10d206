"""`clined doctor`."""

import click

from clined.cli.shared import Invocation, shared, table


@click.command()
@shared
def doctor(call: Invocation) -> int:
    """Check the installation, and say how to mend what is wrong."""
    from clined.cli.checkup import examine

    findings = examine(call.paths)
    rows: list[tuple[str, str, str]] = []
    for found in findings:
        rows.append((found.check, found.state, found.text))
        if found.cure:
            rows.append(("", "", f"-> {found.cure}"))
    healthy = all(found.state != "problem" for found in findings)
    call.report({"ok": healthy, "checks": findings}, table(("CHECK", "STATE", "DETAIL"), rows))
    return 0 if healthy else 1
