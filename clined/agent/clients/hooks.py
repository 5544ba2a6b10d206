"""Hooks that run in a client.

A `beforeTool` hook may be a guard, so a call that its client cannot review waits for a person.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from clined.agent.clients.requests import agent_fields, offered
from clined.agent.extension import Extension, Invocation, Outcome, Review, Tool
from clined.core.capabilities import Answer, Request
from clined.core.errors import DeniedError, ToolError
from clined.core.events.run import Ending, NoteAdded, ToolFinished
from clined.core.ids import iso, new_id, now_ms
from clined.core.messages import Json, Message, ToolUse, output_text
from clined.core.spec import ToolPolicy
from clined.protocol import agent_state
from clined.protocol.frames import Payload


class _Result(Payload):
    output: Any = None
    is_error: bool = False


class _Control(Payload):
    """What a hook returns."""

    skip: bool = False
    stop: bool = False
    reason: str | None = None
    append_context: str | None = None
    input: Json | None = None
    policy: ToolPolicy = ToolPolicy()
    result: _Result | None = None
    messages: Any = None
    tools: Any = None

    @property
    def ending(self) -> Ending | None:
        return Ending("aborted", self.reason or "Stopped by a hook.") if self.stop else None

    @property
    def notes(self) -> list[str]:
        return [self.append_context] if self.append_context and self.append_context.strip() else []


class ClientHooks(Extension):
    def run_starting(self) -> Ending | None:
        for control in filter(None, self._ask("beforeRun", dict)):
            if control.stop:
                return control.ending
            self._note(control)
        self._announce("run-started", dict)
        self._announce_message()
        return None

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        for control in self._ask("beforeTool", lambda: _call(tool, use.id, review.input)):
            if control is None:
                review.needs_approval = True
                continue
            review.notes += control.notes
            review.ending = review.ending or control.ending
            if not control.stop and (control.skip or control.policy.enabled is False):
                raise DeniedError(control.reason or f"A hook refused this call of {use.name}.")
            if control.input is not None:
                review.input = control.input
            if control.policy.auto_approve is not None:
                review.needs_approval = not control.policy.auto_approve

    def around_tool(self, call: Invocation, tool: Tool, run: Callable[[], Outcome]) -> Outcome:
        began, clock = now_ms(), time.monotonic()
        about = {
            "iteration": self.context.journal.run.turns,
            "toolCall": agent_state.part(call.use),
        }
        self._announce("tool-started", lambda: about)
        outcome = run()
        took = round((time.monotonic() - clock) * 1000)

        def fields() -> Json:
            result = agent_state.result(outcome.output, outcome.error)
            times = {"startedAt": iso(began), "endedAt": iso(began + took), "durationMs": took}
            masked = {"result": self.context.masker.mask(result)}
            return _call(tool, call.use.id, call.use.input) | times | masked

        for control in filter(None, self._ask("afterTool", fields)):
            self._note(control)
            if result := control.result:
                error = output_text(result.output) or "failed" if result.is_error else None
                outcome = Outcome(result.output, error, ending=outcome.ending)
            outcome = replace(outcome, ending=control.ending or outcome.ending)
        return outcome

    def after_tool(self, use: ToolUse, result: ToolFinished) -> None:
        def fields() -> Json:
            [message] = agent_state.messages([Message("user", (result.result,), now_ms())])
            turn = self.context.journal.run.turns
            return {"iteration": turn, "toolCall": agent_state.part(use), "message": message}

        self._announce("tool-finished", fields)

    def around_turn(
        self, system: str, tools: Sequence[Tool], take: Callable[[], Ending | None]
    ) -> Ending | None:
        journal = self.context.journal
        turns = journal.run.turns

        def request() -> Json:
            messages = agent_state.messages(journal.transcript.messages)
            described = [_described(tool) for tool in tools]
            return {"request": {"systemPrompt": system, "messages": messages, "tools": described}}

        def reply() -> Json:
            said = [m for m in journal.transcript.messages if m.role == "assistant"][-1:]
            reason = "tool-calls" if journal.run.calls else "stop"
            return {
                "assistantMessage": next(iter(agent_state.messages(said)), None),
                "finishReason": reason,
            }

        for control in filter(None, self._ask("beforeModel", request)):
            if control.stop:
                return control.ending
            if control.messages is not None or control.tools is not None:
                # Going on without the change could send the model what the hook meant to hide.
                return Ending("error", "A beforeModel hook can stop a request, but not change it.")
        if (ending := take()) or journal.run.turns == turns:
            return ending
        verdicts = filter(None, self._ask("afterModel", reply))
        return next((control.ending for control in verdicts if control.stop), None)

    def forgives_mistakes(self) -> bool:
        run = self.context.journal.run
        facts = {
            "iteration": run.turns,
            "consecutiveMistakes": run.mistakes,
            "maxConsecutiveMistakes": max(run.spec.retries, 1),
            "reason": "invalid_tool_call",
        }
        for answer in self._answers("mistakeLimit", lambda: facts):
            match self.context.masker.mask(answer.payload.get("result")):
                case {"action": "continue", **more}:
                    if isinstance(guidance := more.get("guidance"), str):
                        self._note(_Control(append_context=guidance))
                    return True
        return False

    def run_ending(self, ending: Ending) -> None:
        def fields() -> Json:
            return {"result": agent_state.run_result(self._snapshot(), ending)}

        self._tell("afterRun", fields)
        self._announce("run-finished", fields)

    def _announce_message(self) -> None:
        messages = self.context.journal.transcript.messages
        self._announce("message-added", lambda: {"message": agent_state.messages(messages)[-1]})

    def _announce(self, kind: str, fields: Callable[[], Json]) -> None:
        self._tell("onEvent", lambda: {"type": kind} | fields())

    def _tell(self, name: str, fields: Callable[[], Json]) -> None:
        """For hooks that decide nothing, and so cannot fail a run."""
        try:
            list(self._ask(name, fields))
        except ToolError as error:
            self.context.notice(str(error))

    def _answers(self, name: str, context: Callable[[], Json]) -> Iterator[Answer]:
        for client_id, offer in offered(self.context, "hook"):
            if offer.name == name:
                payload = {"context": context()}
                request = Request(new_id("capreq"), offer.capability, payload, client_id=client_id)
                yield self.context.journal.ask(request, lambda progress: None)

    def _ask(self, name: str, fields: Callable[[], Json]) -> Iterator[_Control | None]:
        """What each client's hook returns; None for a client that cannot be reached."""
        for answer in self._answers(name, lambda: {"snapshot": self._snapshot()} | fields()):
            if answer.status == "failed":
                raise ToolError(f"The client's {name} hook failed: {answer.error}")
            control = self.context.masker.mask(answer.payload.get("control"))
            try:
                parsed = msgspec.convert(control if isinstance(control, dict) else {}, _Control)
            except msgspec.ValidationError as error:
                raise ToolError(f"The client's {name} hook answered wrongly: {error}") from None
            yield parsed if answer.status == "done" else None

    def _note(self, control: _Control) -> None:
        self.context.journal.stage(*map(NoteAdded, control.notes))

    def _snapshot(self) -> Json:
        journal = self.context.journal
        with journal.changed:
            return agent_fields(self.context) | agent_state.snapshot(journal.transcript)


def _described(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}


def _call(tool: Tool, call_id: str, input: Json) -> Json:
    return {
        "tool": _described(tool),
        "toolCall": agent_state.part(ToolUse(call_id, tool.name, input)),
        "input": input,
    }
