"""Carries out a turn's tool calls, in order. No tool starts before its start is on disk."""

import functools
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import msgspec

from clined.agent.extension import Context, Extension, Invocation, Outcome, Review, Tool
from clined.agent.tools.dialogue import ASK_QUESTION
from clined.core.errors import ClinedError, DeniedError
from clined.core.events import run as ev
from clined.core.ids import new_id
from clined.core.messages import ToolUse, output_text
from clined.core.run import Call
from clined.host.logs import log

MAX_RESULT_CHARS = 200_000  # a backstop: the built-in tools keep well under it
_MAX_OVERLAP = 8


@dataclass(frozen=True)
class _Cleared:
    """A call that may run."""

    tool: Tool
    use: ToolUse
    input: Any


# Run it, record this in its place, or wait for an answer that has been asked for.
_Decision = _Cleared | ev.ToolFinished | ev.ApprovalRequested | None


class Calls:
    def __init__(
        self, context: Context, extensions: Sequence[Extension], tools: Mapping[str, Tool]
    ) -> None:
        self._context = context
        self._journal = context.journal
        self._extensions = extensions
        self._tools = tools

    def advance(self) -> None:
        """Go on until every call has a result, or the next must wait for someone else."""
        run = self._journal.run
        with self._journal.changed:
            calls = list(run.calls.values())
        together: list[_Cleared] = []
        delegated = []
        for call in calls:
            tool = self._tools.get(call.use.name)
            if not (tool and tool.overlaps):
                self._run_together(together)
            if call.state != "new":
                delegated.append(call.use.id)
                continue
            if run.ending or (tool and tool.run and any(c in run.calls for c in delegated)):
                break
            match self._clear(call, tool):
                case _Cleared(use=use) as cleared if cleared.tool.run is None:
                    self._journal.record(
                        ev.ToolStarted(use.id, use.name, use.input, delegated=True)
                    )
                    delegated.append(use.id)
                case _Cleared() as cleared:
                    together.append(cleared)
                    if not cleared.tool.overlaps:
                        self._run_together(together)
                case ev.ToolFinished() as result:
                    self._journal.record(result)
                case ev.ApprovalRequested() as request:
                    self._run_together(together)
                    self._journal.stage(request)
                    break
                case None:
                    break
        self._run_together(together)

    def _clear(self, call: Call, tool: Tool | None) -> _Decision:
        use = call.use
        if tool is None:
            known = ", ".join(self._tools) or "none"
            return self._refusal(
                use, f"There is no tool {use.name}. Tools: {known}.", rejected=True
            )
        try:
            return (
                self._follow_verdict(call, tool, call.request)
                if call.request
                else self._review(use, tool)
            )
        except msgspec.ValidationError as error:
            return self._refusal(use, f"Invalid input for {use.name}: {error}", rejected=True)
        except ClinedError as error:
            return self._refusal(use, str(error), denied=isinstance(error, DeniedError))

    def _review(self, use: ToolUse, tool: Tool) -> _Decision:
        spec = self._context.spec
        review = Review(use.input, spec.needs_approval(use.name) and not tool.pre_approved)
        parsed = _parse(tool, use)
        for extension in self._extensions:
            extension.before_tool(tool, use, review)
            if review.input is not use.input:
                use = ToolUse(use.id, use.name, review.input)
                parsed = _parse(tool, use)
        self._journal.stage(*map(ev.NoteAdded, self._context.masker.mask(review.notes)))
        if review.ending:
            return self._refusal(use, review.ending.text, denied=True, ending=review.ending)
        if tool is ASK_QUESTION:
            return self._request(use, question=parsed.question, options=tuple(parsed.options))
        if review.needs_approval and not spec.can_wait:
            raise DeniedError("This call needs approval, and nobody is there to give it.")
        return self._request(use) if review.needs_approval else _Cleared(tool, use, parsed)

    def _follow_verdict(self, call: Call, tool: Tool, request: ev.ApprovalRequested) -> _Decision:
        use = ToolUse(call.use.id, call.use.name, request.input)  # what the person was shown
        if (verdict := call.verdict) is None:
            return None
        if request.question is not None:
            said = (
                verdict.text if verdict.approved else f"The user declined to answer. {verdict.text}"
            )
            return ev.ToolFinished(use.id, use.name, said.strip(), input=use.input)
        if not verdict.approved:
            raise DeniedError(f"The user denied this call. {verdict.text}".strip())
        return _Cleared(tool, use, _parse(tool, use))

    def _request(self, use: ToolUse, **question: Any) -> ev.ApprovalRequested:
        turn = self._journal.run.turns
        return ev.ApprovalRequested(new_id("appr"), use.id, use.name, use.input, turn, **question)

    def _refusal(self, use: ToolUse, error: str, **how: Any) -> ev.ToolFinished:
        error = self._context.masker.mask(error)
        return ev.ToolFinished(use.id, use.name, error=error, input=use.input, **how)

    def _run_together(self, calls: list[_Cleared]) -> None:
        if len(calls) > 1:
            with ThreadPoolExecutor(_MAX_OVERLAP) as pool:
                list(pool.map(self._run, calls))
        elif calls:
            self._run(calls[0])
        calls.clear()

    def _run(self, call: _Cleared) -> None:
        use, mask = call.use, self._context.masker.mask
        self._journal.record(ev.ToolStarted(use.id, use.name, use.input))
        began = time.monotonic()
        outcome = self._invoke(call)
        result = ev.ToolFinished(
            use.id,
            use.name,
            _capped(mask(outcome.output)),
            _capped(mask(outcome.error)),
            outcome.images,
            duration_ms=round((time.monotonic() - began) * 1000),
            denied=outcome.denied,
            ending=outcome.ending,
        )
        self._journal.record(result)
        for extension in self._extensions:
            extension.after_tool(use, result)

    def _invoke(self, call: _Cleared) -> Outcome:
        invocation = Invocation(self._context, call.use)
        run = functools.partial(_outcome, invocation, call)
        for extension in reversed(self._extensions):
            run = functools.partial(extension.around_tool, invocation, call.tool, run)
        try:
            outcome = run()
            msgspec.json.encode((outcome.output, outcome.error))  # or the log could not take it
        except ClinedError as error:
            return Outcome(error=str(error), denied=isinstance(error, DeniedError))
        except Exception as error:
            problem = self._context.masker.mask(f"{type(error).__name__}: {error}")
            log.warning(
                "tool raised",
                session_id=self._context.session_id,
                tool=call.use.name,
                error=problem,
            )
            return Outcome(error=problem.encode(errors="replace").decode())
        return outcome


def _outcome(invocation: Invocation, call: _Cleared) -> Outcome:
    assert call.tool.run
    value = call.tool.run(invocation, call.input)
    return value if isinstance(value, Outcome) else Outcome(msgspec.to_builtins(value))


def _parse(tool: Tool, use: ToolUse) -> Any:
    return msgspec.convert(use.input, tool.input_type, strict=False)


def _capped(output: Any) -> Any:
    text = output_text(output)
    if len(text) <= MAX_RESULT_CHARS:
        return output
    half = MAX_RESULT_CHARS // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half:,} characters left out ...]\n{text[-half:]}"
