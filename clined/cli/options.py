"""Sets of flags that several commands take, and help that lists each set under its heading."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])


class _Filed(click.Option):
    def __init__(self, *names: Any, heading: str, **attributes: Any) -> None:
        super().__init__(*names, **attributes)
        self.heading = heading

    def get_help_extra(self, context: click.Context) -> Any:
        """A number's range is left to the error that a wrong one gets."""
        return {k: v for k, v in super().get_help_extra(context).items() if k != "range"}


class Sectioned(click.Command):
    """A command with too many flags for one list. Those with no heading come first."""

    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(context):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(context)):
                sections.setdefault(getattr(parameter, "heading", "Options"), []).append(row)
        write_sections(formatter, sections)


def write_sections(
    formatter: click.HelpFormatter, sections: dict[str, list[tuple[str, str]]], widest: int = 27
) -> None:
    """Two columns that line up from one section to the next."""
    width = min(widest, max(len(name) for rows in sections.values() for name, _ in rows))
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl([(name.ljust(width), text) for name, text in rows], col_max=width)


def under(heading: str) -> Callable[..., Callable[[F], F]]:
    """Like `click.option`, for flags that a `Sectioned` command lists under `heading`."""
    return functools.partial(click.option, cls=_Filed, heading=heading)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    """One decorator that does what these would, written one above the other."""

    def decorate(function: F) -> F:
        for add in reversed(decorators):
            function = add(function)
        return function

    return decorate
