"""What all commands have in common: their shared flags, their client, and their output."""

import functools
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from clined.core.errors import UsageError
from clined.host.paths import Paths
from clined.sdk.text import printable

if TYPE_CHECKING:
    from clined.sdk.client import Client

F = TypeVar("F", bound=Callable[..., Any])

BACKENDS = ("auto", "hub", "local")
_C1 = re.compile("[\x7f-\x9f]")


class Invocation:
    """The shared flags, wherever on the command line they stood."""

    json = False
    config: str | None = None
    data_dir: str | None = None
    backend: str | None = None

    @functools.cached_property
    def paths(self) -> Paths:
        return Paths(self.config, self.data_dir)

    def connect(self, *, start: bool = False, detached: bool = False) -> "Client":
        """`start` is for commands that make work go on; `detached`, if it must outlive them."""
        from clined.sdk.backends import open_backend
        from clined.sdk.client import Client

        backend: Any = self.backend or os.environ.get("CLINE_SESSION_BACKEND_MODE") or "auto"
        if backend not in BACKENDS:
            raise UsageError(f"CLINE_SESSION_BACKEND_MODE must be one of {', '.join(BACKENDS)}")
        if detached and backend == "local":
            raise UsageError("work in the background needs a hub: leave out --backend local")
        transport, redial = open_backend(
            self.paths, "hub" if detached else backend, start=start or detached, on_notice=complain
        )
        return Client(transport, redial, name="clined-cli", on_notice=complain)

    def report(self, document: Any, text: str) -> None:
        """Print a result: `document` with --json, else `text`."""
        if self.json:
            print_json(document)
        elif text:
            print(printable(text))


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value and option.name and context.obj:
        setattr(context.obj, option.name, value)


def shared(function: F) -> F:
    """Add the shared flags to a command, and pass it the `Invocation`."""
    flag = functools.partial(click.option, expose_value=False, callback=_remember)
    for add in (
        click.pass_obj,
        flag("--backend", type=click.Choice(BACKENDS), help="Where sessions run.  [default: auto]"),
        flag("--data-dir", metavar="DIR", help="Data folder.  [default: ~/.cline/data]"),
        flag("--config", metavar="DIR", help="Home folder.  [default: ~/.cline]"),
        flag("--json", is_flag=True, help="Print JSON."),
    ):
        function = add(function)  # type: ignore[assignment]
    return function


def print_json(document: Any) -> None:
    import msgspec

    # JSON leaves the C1 controls bare, and a terminal would obey them.
    line = _C1.sub(lambda found: f"\\u{ord(found[0]):04x}", msgspec.json.encode(document).decode())
    sys.stdout.flush()
    sys.stdout.buffer.write(line.encode() + b"\n")
    sys.stdout.buffer.flush()


def complain(text: str) -> None:
    print(f"clined: {printable(text)}", file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns. The last one is not padded, so it may be long."""
    lines = [header, *rows]
    widths = [max(len(line[column]) for line in lines) for column in range(len(header))]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
