"""Tools that run in a client, under the session's policy like any other.

An executor replaces the body of a built-in tool, which runs in the spoke as usual if the client
has left. A confined session, sandboxed or in plan mode, sends no such work and no command to a
client: the sandbox does not reach that far.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from clined.agent.clients.requests import AbsentError, call_client, offered
from clined.agent.extension import Context, Extension, Invocation, Outcome, Review, Tool
from clined.agent.guards.access import Access
from clined.agent.guards.extension import check_commands
from clined.agent.tools import patch
from clined.agent.tools.answers import outcome_of
from clined.agent.tools.dialogue import ASK_QUESTION, Question
from clined.core.capabilities import Offer
from clined.core.errors import DeniedError, ToolError
from clined.core.events.run import Ending
from clined.core.messages import Json, ToolUse, answer, output_text

_Parts = Callable[[Json, str], list[tuple[Any, list[Any]]]]

# For each built-in tool: its executor, and the label and arguments of each request in a call.
_EXECUTORS: dict[str, tuple[str, _Parts]] = {
    "run_commands": ("bash", lambda use, cwd: [(c, [c, cwd]) for c in use["commands"]]),
    "read_files": (
        "readFile",
        lambda use, cwd: [(f["path"], [f]) for f in map(_file, use["files"])],
    ),
    "search_codebase": ("search", lambda use, cwd: [(q, [q, cwd]) for q in use["queries"]]),
    "fetch_web_content": (
        "webFetch",
        lambda use, cwd: [(r["url"], [r["url"], r.get("prompt", "")]) for r in use["requests"]],
    ),
    "editor": ("editor", lambda use, cwd: [(use["path"], [use, cwd])]),
    "apply_patch": ("applyPatch", lambda use, cwd: [("apply_patch", [use, cwd])]),
    "skills": ("skills", lambda use, cwd: [(use["skill"], [use["skill"], use.get("args")])]),
}


def _file(request: Json | str) -> Json:
    return {"path": request} if isinstance(request, str) else request


class ClientTools(Extension):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._deserted: str | None = None  # the run whose questions no client takes any more

    def tools(self) -> Iterator[Tool]:
        spec = self.context.spec
        for _, offer in offered(self.context, "tool"):
            if self._allowed(offer):
                run = functools.partial(_run, offer)
                yield Tool(
                    offer.name, offer.description, offer.schema, run, read_only=offer.read_only
                )
        asker = self._executor("askQuestion")
        if asker and spec.mode != "yolo" and self._deserted != self.context.journal.run.id:
            yield Tool.typed(
                ASK_QUESTION.name,
                ASK_QUESTION.description,
                Question,
                functools.partial(self._ask, asker),
                read_only=True,
                pre_approved=True,
            )

    def before_tool(self, tool: Tool, use: ToolUse, review: Review) -> None:
        for _, offer in offered(self.context, "tool"):
            if offer.name == tool.name:
                _check_commands(self.context, offer, review.input)
                review.needs_approval |= any(map(self.context.spec.needs_approval, offer.follows))

    def around_tool(self, call: Invocation, tool: Tool, run: Callable[[], Outcome]) -> Outcome:
        use = call.use
        if use.name == "submit_and_exit" and (offer := self._executor("submit")):
            own = run()
            try:
                said = _execute(call, offer, [use.input["summary"], use.input["verified"]])
            except AbsentError:
                return own
            return Outcome(said, ending=own.ending)
        name, parts = _EXECUTORS.get(use.name, ("", None))
        if self.context.spec.confined or not (parts and (offer := self._executor(name))):
            return run()
        for label, arguments in (requests := parts(use.input, self.context.spec.cwd)):
            _check_request(self.context, name, label, arguments)
        entries: list[Json] = []
        for label, arguments in requests:
            try:
                entries.append(answer(str(label), output_text(_execute(call, offer, arguments))))
            except ToolError as error:
                if isinstance(error, AbsentError) and not entries:
                    return run()
                entries.append(answer(str(label), error=str(error)))
        return outcome_of(entries)

    def _allowed(self, offer: Offer) -> bool:
        spec = self.context.spec
        if offer.runs_commands and spec.confined:
            return False
        uninvited = offer.advertised and spec.mode == "plan" and not offer.read_only
        return not uninvited and all(map(spec.offers, offer.follows))

    def _executor(self, name: str) -> Offer | None:
        return next((o for _, o in offered(self.context, "toolExecutor") if o.name == name), None)

    def _ask(self, offer: Offer, call: Invocation, question: Question) -> Any:
        try:
            return _execute(call, offer, [question.question, question.options])
        except AbsentError:
            self._deserted = self.context.journal.run.id
            raise ToolError(
                "The client that took questions has left. Asked again, this waits for a person."
            ) from None


def _run(offer: Offer, call: Invocation, input: Json) -> Outcome:
    _check_commands(call.context, offer, input)  # an extension may have changed them since
    result = call_client(call, offer, {"toolName": offer.name, "input": input})
    ending = Ending("completed", call.context.masker.mask(output_text(result)))
    return Outcome(result, ending=ending if offer.ends_run else None)


def _execute(call: Invocation, offer: Offer, arguments: list[Any]) -> Any:
    return call_client(call, offer, {"executor": offer.name, "args": arguments})


def _check_commands(context: Context, offer: Offer, input: Json) -> None:
    """Under a command policy, what a client would run must be known, and pass it."""
    if not offer.runs_commands or not context.spec.command_permissions:
        return
    commands = input.get("commands") if offer.capability == "shell" else [offer.command]
    if not isinstance(commands, list) or not all(isinstance(each, str) for each in commands):
        raise DeniedError("The command policy cannot judge what this call would run.")
    check_commands(context.spec, commands)


def _check_request(context: Context, executor: str, label: str, arguments: list[Any]) -> None:
    """The checks that the built-in body would have made."""
    if executor == "bash":
        check_commands(context.spec, [label])
    elif executor == "readFile":
        Access(context).readable(label)
    elif executor == "editor":
        Access(context).writable(label)
    elif executor == "applyPatch":
        for section in patch.parse(arguments[0]["input"]):
            for name in filter(None, (section.name, section.new_name)):
                Access(context).writable(name)
