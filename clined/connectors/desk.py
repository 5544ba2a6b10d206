"""From the inbox to the hub: prompts, answers and commands, in the order that they came.

A message stays in the inbox until the hub has it. Ids derived from its key make a second attempt
harmless.
"""

import contextlib
import hashlib
import re

from msgspec import Struct

from clined.connectors import posts
from clined.connectors.adapter import Adapter, Incoming
from clined.connectors.relay import head
from clined.connectors.schedules import Schedules
from clined.connectors.state import State
from clined.core import errors
from clined.core.ids import new_session_id
from clined.core.messages import Json
from clined.sdk.client import Client
from clined.sdk.describe import response_to
from clined.store.log import STRIDE

# The last three are Cline's, and get the help. Anything else, such as "/tmp is full", is a prompt.
_NAMES = "help|start|new|clear|exit|abort|schedule|whereami|tools|yolo|cwd"
_COMMAND = re.compile(rf"[/!]({_NAMES})(?:\s+(.*))?", re.S | re.I)
_PLACE = ("cwd", "workspace", "worktree")  # a session stays where it began
_RETRY_SECONDS = 2
_CLOSED = "That request is no longer open."
_HELP = """\
Write what you want done. A message during a run steers it, or answers its question.

{0}new: end this session, so that the next message starts another
{0}abort: stop the run
{0}schedule 0 9 * * MON-FRI what to do: run it at those times, and post here
{0}schedule list, or trigger, pause, resume or delete with an id
{0}whereami: this thread's id and its session"""


class Runs(Struct, frozen=True):
    """What every run that a chat starts is given."""

    options: Json
    environment: dict[str, str]
    api_key: str | None


def command_in(text: str) -> tuple[str, str] | None:
    found = _COMMAND.fullmatch(text)
    return (found[1].lower(), found[2] or "") if found else None


class Desk:
    def __init__(
        self, client: Client, state: State, adapter: Adapter, schedules: Schedules, runs: Runs
    ) -> None:
        self._client, self._state, self._adapter = client, state, adapter
        self._schedules, self._runs = schedules, runs

    def run(self) -> None:
        state = self._state
        while True:
            with state.changed:
                waiting = state.changed.wait_for(state.waiting)
            held = False
            for incoming, answers in waiting:
                # A hub that drains takes no prompts, but may be waiting for an answer.
                if not held or answers or incoming.kind == "press":
                    held |= not self._handle(incoming, answers)
            if held:
                with state.changed:
                    state.changed.wait(_RETRY_SECONDS)

    def _handle(self, incoming: Incoming, answers: int | None) -> bool:
        try:
            reply = self._act(incoming, answers)
        except (errors.DrainingError, errors.StoreFullError, errors.CommandTimeoutError):
            return False
        except errors.HubUnavailableError:
            raise
        except errors.ApprovalNotFoundError:
            reply = _CLOSED
        except errors.ClinedError as error:
            reply = f"That did not work: {error}"
        with self._state.transaction():
            self._state.handled(incoming)
            for post in posts.plain(reply, self._adapter.max_length):
                self._state.queue(incoming.thread, post)
        return True

    def _act(self, incoming: Incoming, answers: int | None) -> str:
        thread, text = incoming.thread, incoming.text
        digest = hashlib.sha256(f"{self._adapter.name} {incoming.key}".encode()).hexdigest()[:16]
        if incoming.kind == "file":
            return "Only text reaches the agent, so that message was left out."
        if incoming.kind == "press":
            pressed = re.fullmatch(r"([0-9]{1,18}):(\w+)", text)
            return self._respond(int(pressed[1]), pressed[2]) if pressed else _CLOSED
        if answers:
            return self._respond(answers, text)
        match command_in(text):
            case None if text:
                self._prompt(incoming, f"run_{digest}")
                return ""
            case ("new" | "clear" | "exit", ""):
                if session := self._session(thread):
                    self._abort(session)
                    self._state.leave(session, head(self._client) + STRIDE - 1)
                return "Your next message starts a new session."
            case ("abort", _):
                stopped = [self._abort(bound.session) for bound in self._state.bindings(thread)]
                return "" if any(stopped) else "Nothing is running."
            case ("schedule", words):
                return self._schedules.command(thread, words, digest)
            case ("whereami", _):
                session = self._session(thread) or "none yet"
                return f"Thread: {self._adapter.name}:{thread}\nSession: {session}"
        return _HELP.format(self._adapter.prefix)

    def _session(self, thread: str) -> str | None:
        return next((b.session for b in self._state.bindings(thread) if b.schedule is None), None)

    def _prompt(self, incoming: Incoming, run_id: str) -> None:
        runs = self._runs
        prompt: Json = {"prompt": incoming.text, "runId": run_id, "delivery": "steer"}
        prompt |= {"environment": runs.environment, "apiKey": runs.api_key}
        if session := self._session(incoming.thread):
            options = {name: value for name, value in runs.options.items() if name not in _PLACE}
            with contextlib.suppress(errors.SessionNotFoundError):
                self._client.call("run.enqueue", sessionId=session, options=options, **prompt)
                return
            self._state.forget(session)
        self._state.bind(session := new_session_id(), incoming.thread)
        prompt |= {"create": True, "metadata": {"source": self._adapter.name}}
        self._client.call("run.enqueue", sessionId=session, options=runs.options, **prompt)

    def _abort(self, session: str) -> bool:
        try:
            reply = self._client.call("run.abort", sessionId=session, clearQueue=True)
        except errors.SessionNotFoundError:
            return False
        return bool(reply["aborted"])

    def _respond(self, sequence: int, choice: str) -> str:
        if (request := self._state.request(sequence)) is None:
            return _CLOSED
        asked = request.event
        response: Json | None = {"approved": choice == posts.APPROVE}
        if asked.question is not None:
            response = response_to(asked, choice)
        names = {"sessionId": request.session, "approvalId": asked.approval_id}
        self._client.call("approval.respond", **names | (response or {}))
        return ""
