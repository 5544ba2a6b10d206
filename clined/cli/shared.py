"""What all commands have in common: their shared flags, their client, and their output."""

import functools
import os
import re
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from clined.cli.options import together, under
from clined.core.errors import UsageError
from clined.host.paths import Paths
from clined.sdk.text import printable

if TYPE_CHECKING:
    from clined.sdk.client import Client

BACKENDS = ("auto", "hub", "remote", "local")
_C1 = re.compile("[\x7f-\x9f]")


class Invocation:
    """The shared flags, wherever on the command line they stood."""

    json = False
    config: str | None = None
    data_dir: str | None = None
    backend: str | None = None
    remote: str | None = None

    @property
    def mode(self) -> Any:
        if self.remote is not None and self.backend not in (None, "remote"):
            raise UsageError(f"--remote and --backend {self.backend} contradict each other")
        named = self.backend if self.remote is None else "remote"
        mode = named or os.environ.get("CLINE_SESSION_BACKEND_MODE") or "auto"
        if mode not in BACKENDS:
            raise UsageError(f"CLINE_SESSION_BACKEND_MODE must be one of {', '.join(BACKENDS)}")
        return mode

    @property
    def is_remote(self) -> bool:
        return bool(self.mode == "remote")

    @functools.cached_property
    def paths(self) -> Paths:
        if self.is_remote:
            raise UsageError(
                "that works on a hub's own files, not --remote: run it on that machine"
            )
        return Paths(self.config, self.data_dir)

    def connect(
        self, *, start: bool = False, detached: bool = False, **registration: Any
    ) -> "Client":
        """`start` is for commands that make work go on; `detached`, if it must outlive them."""
        from clined.sdk.backends import open_backend
        from clined.sdk.client import Client

        if detached and self.mode == "local":
            raise UsageError("work in the background needs a hub: leave out --backend local")
        if self.is_remote:
            from clined.sdk.remote import open_remote

            ends = open_remote(self.remote)
        else:
            backend: Any = "hub" if detached else self.mode
            ends = open_backend(self.paths, backend, start=start or detached, on_notice=complain)
        return Client(*ends, name="clined-cli", on_notice=complain, registration=registration)

    def report(self, document: Any, text: str) -> None:
        """Print a result: `document` with --json, else `text`."""
        if self.json:
            print_json(document)
        elif text:
            print(printable(text))


def _remember(context: click.Context, option: click.Parameter, value: Any) -> None:
    if value not in (None, False) and option.name and context.obj:
        setattr(context.obj, option.name, value)


_flag = functools.partial(under("Every command takes"), expose_value=False, callback=_remember)

# Adds the shared flags to a command, and passes it the `Invocation`.
shared = together(
    _flag("--json", is_flag=True, help="Print JSON."),
    _flag("--config", metavar="DIR", help="Home folder.  [default: ~/.cline]"),
    _flag("--data-dir", metavar="DIR", help="Data folder.  [default: ~/.cline/data]"),
    _flag("--backend", type=click.Choice(BACKENDS), help="Where sessions run.  [default: auto]"),
    _flag("--remote", metavar="URL", help="Use this hub, with the token in CLINE_HUB_TOKEN."),
    click.pass_obj,
)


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
