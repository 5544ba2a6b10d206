"""What keys and typed lines do."""

import re
from collections.abc import Callable

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import is_searching
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from clined.cli.shared import Invocation
from clined.cli.terminal import commands
from clined.cli.terminal.gate import Gate
from clined.cli.terminal.link import Link
from clined.core.errors import ForbiddenError
from clined.core.events.run import ApprovalRequested
from clined.core.messages import Json
from clined.host.environment import as_text
from clined.sdk.describe import response_to

_BARE_ANSWER = re.compile(r"y|yes|n|no|\d{1,2}", re.I)
_FOR_OBSERVERS = (commands.HELP, commands.COMMANDS["/team"])
_ONLY_WATCHING = "an observer can only watch: /detach leaves"


class Keyboard:
    def __init__(
        self, call: Invocation, link: Link, gate: Gate, note: Callable[[str, str], None]
    ) -> None:
        self._call = call
        self._link = link
        self._conversation = link.conversation
        self._gate = gate
        self._note = note
        self.own_work = False  # the session is busy with something that was typed here

    def bindings(self) -> KeyBindings:
        keys = KeyBindings()
        for sequence, handler in (
            (("enter",), self._enter),
            (("tab",), self._tab),
            (("escape", "enter"), _new_line),
            (("c-j",), _new_line),
            (("escape",), self._escape),
            (("c-c",), self._interrupt),
            (("c-d",), _delete_or_leave),
            (("c-z",), lambda event: event.app.suspend_to_background()),
        ):
            keys.add(*sequence, filter=~is_searching)(handler)
        return keys

    def send(self, text: str, *, steer: bool = False) -> None:
        def job() -> None:
            self._conversation.send(text, steer=steer)
            self._conversation.refresh()
            self.own_work = True

        self._link.do(job)

    def _enter(self, event: KeyPressEvent, *, steer: bool = True) -> None:
        buffer, gate = event.current_buffer, self._gate
        if not (line := as_text(buffer.text).strip()):
            buffer.reset()
        elif called := commands.parse(line):
            buffer.reset(append_to_history=True)
            self._command(event, *called)
        elif self._link.observing:
            buffer.reset()
            self._note(_ONLY_WATCHING, "red")
        elif gate.asking and steer:
            self._answer(buffer, gate.asking, line)
        elif gate.shown and _BARE_ANSWER.fullmatch(line):
            buffer.reset()
            self._note("That was typed before you were asked, so it answers nothing.", "yellow")
        else:
            buffer.reset(append_to_history=True)
            self.send(line, steer=steer)

    def _answer(self, buffer: Buffer, request: ApprovalRequested, line: str) -> None:
        if request != self._gate.shown:
            buffer.reset()
            self._note("That request was settled while you typed.", "yellow")
        elif (response := response_to(request, line)) is None:
            self._note("Answer y, n, or n and a reason. Tab queues this as a message.", "yellow")
        else:
            buffer.reset()
            self._link.do(lambda: self._respond(request, response))

    def _respond(self, request: ApprovalRequested, response: Json) -> None:
        if not self._conversation.respond(request.approval_id, response):
            self._link.tell("Someone else answered first.", "yellow")

    def _command(self, event: KeyPressEvent, command: commands.Command, argument: str) -> None:
        def job() -> None:
            if self._link.observing and command not in _FOR_OBSERVERS:
                raise ForbiddenError(_ONLY_WATCHING)
            was_busy = self._conversation.overview.busy
            if run and (said := run(self._call, self._conversation, argument)):
                self._link.tell(said)
            self._conversation.refresh()
            self.own_work |= self._conversation.overview.busy and not was_busy

        if run := command.run:
            self._link.do(job)
        else:
            leave(event)

    def _tab(self, event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state:
            buffer.complete_next()
        elif any(name.startswith(buffer.text) for name in commands.COMMANDS):
            buffer.start_completion(select_first=True)
        else:
            self._enter(event, steer=False)

    def _escape(self, event: KeyPressEvent) -> None:
        if self._conversation.overview.busy and not self._link.observing:
            self.own_work = False
            self._command(event, commands.COMMANDS["/abort"], "")

    def _interrupt(self, event: KeyPressEvent) -> None:
        if event.current_buffer.text:
            event.current_buffer.reset()
        elif self.own_work and self._conversation.overview.busy:
            self._escape(event)
        else:
            leave(event)


def leave(event: KeyPressEvent) -> None:
    if not event.app.is_done:
        event.app.exit(result=0)


def _new_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


def _delete_or_leave(event: KeyPressEvent) -> None:
    if event.current_buffer.text:
        event.current_buffer.delete()
    else:
        leave(event)
