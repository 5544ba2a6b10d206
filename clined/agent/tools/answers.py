"""Results of the tools that take a list of requests."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from clined.agent.extension import Outcome
from clined.core.errors import DeniedError, ToolError
from clined.core.messages import Json, answer

T = TypeVar("T")


def answer_each(
    requests: Iterable[T], query: Callable[[T], str], run: Callable[[T], str]
) -> Outcome:
    """One entry a request: a failure spoils only its own. A refusal is also the call's denial."""
    entries, refusals = [], []
    for request in requests:
        try:
            entries.append(answer(query(request), run(request)))
        except ToolError as error:
            entries.append(answer(query(request), error=str(error)))
            refusals += [str(error)] if isinstance(error, DeniedError) else []
        except OSError as error:
            entries.append(answer(query(request), error=f"{error.strerror}: {query(request)}"))
    if refusals:
        return Outcome(entries, refusals[0], denied=True)
    return outcome_of(entries)


def outcome_of(entries: list[Json]) -> Outcome:
    """The call is an error only if every one of its requests failed."""
    failed = not any(entry["success"] for entry in entries)
    return Outcome(entries, entries[0]["error"] if failed else None)
