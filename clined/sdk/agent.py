"""`Agent`: the bare loop, with the application's own tools, and no hub or store.

The loop works on a thread of its own while the caller's thread tells the listeners, so an abort
returns at once even if the model or a tool is stuck.
"""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from clined.agent import providers
from clined.agent.extension import Context, Extension, Invocation, Outcome, Tool
from clined.agent.journal import Cancelled, Journal
from clined.agent.loop import AgentLoop
from clined.agent.providers import Provider
from clined.agent.tools.dialogue import ASK_QUESTION
from clined.core.endings import closing
from clined.core.errors import BusyError, ClinedError, InvalidInputError, UsageError
from clined.core.events import Event, Record
from clined.core.events import run as ev
from clined.core.events.session import MessageAdded, PromptAccepted, SessionCreated
from clined.core.ids import new_id, now_ms
from clined.core.masking import without_key
from clined.core.messages import Json, Usage, output_text
from clined.core.spec import RunSpec, Secrets
from clined.core.transcript import Transcript, paired
from clined.host import environment
from clined.host.paths import Paths
from clined.host.resolve import resolve_secrets, resolve_spec
from clined.protocol import records
from clined.sdk.callbacks import Capabilities, Listener, Listeners, Policies, Runner, logger
from clined.sdk.lending import ToolContext
from clined.sdk.results import RunResult
from clined.sdk.tools import FunctionTool, as_tool

if TYPE_CHECKING:
    from clined.sdk.aio import AsyncAgent

_SYSTEM_PROMPT = "You are a capable assistant. Use your tools where they help."


@dataclass(frozen=True)
class AgentSnapshot:
    running: bool
    messages: list[Json]  # plain JSON, in Cline's shape
    usage: Usage


class _RunJournal(Journal):
    """One run's access to the transcript. Once the run has ended, nothing more gets in."""

    def __init__(self, transcript: Transcript) -> None:
        super().__init__(transcript.session.id)
        self.transcript, self.session = transcript, transcript.session
        self.events: queue.SimpleQueue[Event] = queue.SimpleQueue()
        self.over = threading.Event()

    def end(self, ending: ev.Ending) -> bool:
        with self.changed:
            if run := None if self.over.is_set() else self.session.run:
                self.record(*closing(run, ending, now_ms()))
            return run is not None

    def _write(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, ev.RunEnded):
                self.over.set()
                self.cancel()
            self.events.put(event)


class _Toolbox(Extension):
    def __init__(self, context: Context, tools: list[Tool]) -> None:
        super().__init__(context)
        self._tools = tools

    def tools(self) -> Iterable[Tool]:
        return self._tools


class Agent:
    _journal: _RunJournal

    def __init__(
        self,
        *,
        provider: str | None = None,
        model: str | Provider | None = None,
        api_key: str | None = None,
        system_prompt: str = _SYSTEM_PROMPT,
        tools: Sequence[Callable[..., Any]] = (),
        tool_policies: Policies | None = None,
        capabilities: Capabilities | None = None,
        **options: Any,
    ) -> None:
        """`model` is an id, or an object with `complete`. `options` are limits like `max_turns`."""
        self.runner = Runner()
        self._capabilities = capabilities or Capabilities()
        self._tools = [as_tool(each) for each in (*self._capabilities.tools, *tools)]
        self._listeners = Listeners(self.runner)
        self._paths = Paths()
        given = {"cwd": os.getcwd(), "system_prompt": system_prompt} | options
        given = self._capabilities.options(tool_policies or {}, given)
        self._secrets = Secrets(api_key, environment=environment.of_client())
        self._model = None if isinstance(model, str) else model
        if self._model:
            self._spec = RunSpec(provider="script", model=type(model).__name__).amended(given)
        else:
            given |= {k: v for k, v in {"provider": provider, "model": model}.items() if v}
            self._spec = resolve_spec(self._paths, given, self._secrets.environment, RunSpec())
            self._secrets = resolve_secrets(self._paths, self._spec, self._secrets)
        self._turn = threading.Lock()
        self._sequence = 0
        self.restore([])

    @property
    def aio(self) -> "AsyncAgent":
        """`run` and `continue_` as coroutines. The other methods never block."""
        from clined.sdk.aio import AsyncAgent

        return AsyncAgent(self)

    def run(self, prompt: str) -> RunResult:
        """Add a prompt to the conversation, and work until the model is done."""
        if not prompt.strip():
            raise InvalidInputError("the prompt is empty")
        return self.continue_(prompt)

    def continue_(self, prompt: str | None = None) -> RunResult:
        """Go on from where the conversation stands, as after an abort, a limit or a restore."""
        with self._alone():
            transcript = self._journal.transcript
            if not transcript.messages and not (prompt or "").strip():
                raise InvalidInputError("there is no conversation to continue: call run()")
            journal, run_id = _RunJournal(transcript), new_id("run")
            said = without_key(prompt or "", self._secrets)
            journal.record(PromptAccepted(run_id, said), ev.RunStarted(run_id, local=True))
            self._journal = journal
            try:
                threading.Thread(target=self._work, args=(journal,), daemon=True).start()
                return self._follow(journal)
            finally:
                journal.end(ev.Ending("aborted", "Interrupted."))

    def abort(self, reason: str | None = None) -> bool:
        """End the open run, from any thread. False if there is none."""
        return self._journal.end(ev.Ending("aborted", reason or "Aborted."))

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Returns what ends the subscription."""
        return self._listeners.add(listener)

    def snapshot(self) -> AgentSnapshot:
        journal = self._journal
        with journal.changed:
            messages = records.messages(journal.transcript.so_far())
            return AgentSnapshot(journal.session.busy, messages, journal.session.usage)

    def restore(self, messages: Sequence[Json] | AgentSnapshot) -> None:
        """Replace the conversation. Usage is counted anew."""
        shaped = messages.messages if isinstance(messages, AgentSnapshot) else list(messages)
        try:
            history = paired(records.parse_messages(shaped))
        except msgspec.ValidationError as error:
            raise UsageError(f"messages: {error}") from None
        with self._alone():
            self._journal = _RunJournal(Transcript(new_id("agent")))
            self._journal.stage(SessionCreated(self._spec), *map(MessageAdded, history))

    @contextlib.contextmanager
    def _alone(self) -> Iterator[None]:
        if not self._turn.acquire(blocking=False):
            raise BusyError("this agent is running: wait for it, or abort() it")
        try:
            yield
        finally:
            self._turn.release()

    def _follow(self, journal: _RunJournal) -> RunResult:
        while True:
            event = journal.events.get()
            self._sequence += 1
            self._listeners.tell(Record(self._sequence, journal.session.id, now_ms(), event))
            if isinstance(event, ev.RunEnded):
                return RunResult.of(event)
            if isinstance(event, ev.ApprovalRequested):
                threading.Thread(target=self._decide, args=(journal, event), daemon=True).start()

    def _decide(self, journal: _RunJournal, request: ev.ApprovalRequested) -> None:
        verdict = self._capabilities.verdict(self.runner, journal.session.id, request)
        with contextlib.suppress(Cancelled), journal.changed:
            journal.record(ev.ApprovalResolved(request.approval_id, *verdict))
            journal.changed.notify_all()

    def _work(self, journal: _RunJournal) -> None:
        context = Context(journal, self._paths, self._spec, self._secrets)
        with contextlib.suppress(Cancelled), contextlib.ExitStack() as stack:
            if timeout := self._spec.timeout:
                late = ev.Ending("timeout", f"Stopped at the time limit of {timeout:g} s.")
                timer = threading.Timer(timeout, journal.end, [late])
                timer.start()
                stack.callback(timer.cancel)
            try:
                model = self._model or stack.enter_context(
                    contextlib.closing(providers.load(self._spec.provider).connect(context))
                )
                _drive(AgentLoop(context, model, [_Toolbox(context, self._offered(journal))]))
            except Exception as error:
                if not isinstance(error, ClinedError):
                    logger.exception("the agent failed")
                journal.end(ev.Ending("error", context.masker.mask(str(error) or repr(error))))

    def _offered(self, journal: _RunJournal) -> list[Tool]:
        def run(own: FunctionTool[..., Any], call: Invocation, parsed: object) -> Outcome:
            context = ToolContext(journal.session.id, call.use.id, call.progress, journal.over)
            output = own.serve(self.runner, call.use.input, context)
            ending = ev.Ending("completed", output_text(output)) if own.ends_run else None
            return Outcome(output, ending=ending)

        return [ASK_QUESTION] * bool(self._capabilities.ask_question) + [
            Tool(t.name, t.description, t.schema, functools.partial(run, t), t.input_type)
            for t in self._tools
        ]


def _drive(loop: AgentLoop) -> None:
    """It ends by `Cancelled`, when the run has ended."""
    journal = loop.context.journal
    run = journal.run
    while True:
        loop.advance()
        until = run.wait and run.wait.until
        pause = (until - now_ms()) / 1000 if until else None
        journal.wait(lambda: not run.waiting(now_ms()), pause)


AgentRuntime = Agent
