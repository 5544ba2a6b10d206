"""Calling the application's code, plain or async, from the SDK's threads."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from clined.core.errors import UsageError
from clined.core.events import Record
from clined.core.events.run import ApprovalRequested
from clined.core.messages import Json
from clined.core.spec import ToolPolicy

if TYPE_CHECKING:
    import asyncio

Listener = Callable[[Record], object]
Policies = Mapping[str, ToolPolicy | Mapping[str, bool]]

logger = logging.getLogger("clined")


class Runner:
    """Coroutines run on the application's event loop if it has lent one, else on a new one."""

    loop: "asyncio.AbstractEventLoop | None" = None

    def call(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        result = function(*arguments, **named)
        if not inspect.iscoroutine(result):
            return result
        import asyncio

        if self.loop and self.loop.is_running():
            return asyncio.run_coroutine_threadsafe(result, self.loop).result()
        return asyncio.run(result)


class Listeners:
    """One that raises is logged, and spoils nothing for the run or for the others."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._entries: dict[object, tuple[Listener, str | None]] = {}

    def add(self, listener: Listener, stream: str | None = None) -> Callable[[], None]:
        self._entries[key := object()] = listener, stream

        def remove() -> None:
            self._entries.pop(key, None)

        return remove

    def tell(self, record: Record) -> None:
        for listener, stream in list(self._entries.values()):
            if stream in (None, record.stream):
                try:
                    self._runner.call(listener, record)
                except Exception:
                    logger.exception("a listener failed")


@dataclass(frozen=True)
class Approval:
    """A tool call that waits for leave to run."""

    session_id: str
    tool_name: str
    input: Json
    call_id: str


@dataclass(frozen=True)
class Capabilities:
    """What the application does for its agents. Each function may be async."""

    # Only True approves. A string denies, and is the reason that the model is given.
    request_tool_approval: Callable[[Approval], bool | str | Awaitable[bool | str]] | None = None
    ask_question: Callable[[str, Sequence[str]], str | Awaitable[str]] | None = None
    tools: Sequence[Callable[..., Any]] = ()
    # The standard capabilities, such as "open-file", each with the function that serves it.
    offers: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def options(self, policies: Policies, given: Json) -> Json:
        """Run options under which no run waits for a callback that is not there."""
        shaped = {
            name: {
                "autoApprove" if key == "auto_approve" else key: value
                for key, value in rule.items()
            }
            for name, rule in msgspec.to_builtins(dict(policies)).items()
        }
        for name, rule in shaped.items():
            if unknown := rule.keys() - {"enabled", "autoApprove"}:
                raise UsageError(f"the policy for {name} has no setting {min(unknown)!r}")
        if "can_wait" not in given and self.request_tool_approval and not self.ask_question:
            shaped["ask_question"] = {"enabled": False}
        can_wait = bool(self.request_tool_approval or self.ask_question)
        return {"can_wait": can_wait} | ({"tool_policies": shaped} if shaped else {}) | given

    def verdict(
        self, runner: Runner, session_id: str, request: ApprovalRequested
    ) -> tuple[bool, str]:
        """Whether the call may go on, with the reason or the answer. In doubt it may not."""
        try:
            if request.question is not None and self.ask_question:
                said = runner.call(self.ask_question, request.question, request.options)
                return bool(text := str(said or "").strip()), text
            if request.question is None and self.request_tool_approval:
                approval = Approval(session_id, request.name, request.input, request.call_id)
                said = runner.call(self.request_tool_approval, approval)
                return said is True, said if isinstance(said, str) else ""
        except Exception as error:
            logger.exception("a callback failed")
            return False, f"The application failed to decide ({type(error).__name__})."
        return False, "Nobody is there to decide."

    def takes(self, request: ApprovalRequested) -> bool:
        return bool(self.request_tool_approval if request.question is None else self.ask_question)
