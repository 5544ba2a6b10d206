"""Runs the terminal. All that is on the screen is changed on one thread, just before a draw."""

import asyncio
import contextlib
import io
import os
import select
import shlex
import signal
import time

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.history import InMemoryHistory

from clined import __version__
from clined.cli.conversation import Conversation
from clined.cli.shared import Invocation
from clined.cli.terminal import status
from clined.cli.terminal.gate import Gate
from clined.cli.terminal.keyboard import Keyboard
from clined.cli.terminal.link import Arrival, Link, Note
from clined.cli.terminal.screen import Screen
from clined.cli.terminal.transcript import Transcript
from clined.core.errors import SessionNotFoundError
from clined.core.events.run import ApprovalRequested
from clined.core.ids import now_ms

_TICK_SECONDS = 0.1
_DIM = "ansibrightblack"
_MODE_STYLES = {"plan": "ansiblue", "act": "ansigreen", "yolo": "ansired"}


class _Notes(io.TextIOBase):
    """Stands in for a standard stream, so that what other code prints lands in the transcript."""

    def __init__(self, link: Link, style: str) -> None:
        self._link, self._style = link, style

    def write(self, text: str) -> int:
        if text.strip():
            self._link.tell(text.removeprefix("clined: ").rstrip(), self._style)
        return len(text)


class Controller:
    def __init__(self, call: Invocation, conversation: Conversation, *, verbose: bool) -> None:
        self._call = call
        self._conversation = conversation
        self._gate = Gate()
        self._live = True
        self._request: ApprovalRequested | None = None
        self._failure: Exception | None = None
        self._link = Link(conversation, lambda: self._screen.app.invalidate())
        self._transcript = Transcript(lambda: self._screen.width(), verbose=verbose)
        self._keyboard = Keyboard(call, self._link, self._gate, self._transcript.note)
        history = InMemoryHistory(conversation.earlier_prompts())
        self._screen: Screen = Screen(history, self._keyboard.bindings(), self._update)
        self._screen.app.key_processor.before_key_press += lambda _: self._gate.key_pressed(
            time.monotonic()
        )

    def run(self, prompt: str, since: int | None) -> int:
        conversation, link = self._conversation, self._link
        where = f"session {conversation.id}" if conversation.exists else "new session"
        folder, home = conversation.overview.spec.cwd, os.path.expanduser("~/")
        if folder.startswith(home) and not conversation.client.is_remote:
            folder = f"~/{folder.removeprefix(home)}"
        self._transcript.note(f"clined {__version__} · {where} · {folder} · /help", "dim")
        link.start(since)
        if prompt:
            self._keyboard.send(prompt)
        with (
            contextlib.redirect_stdout(_Notes(link, "")),
            contextlib.redirect_stderr(_Notes(link, "yellow")),
        ):
            try:
                exit_status = asyncio.run(self._interact())
            except (EOFError, OSError):
                if os.isatty(1):
                    raise
                exit_status = 128 + signal.SIGHUP
            if not os.isatty(1):  # it has hung up, and every write to it would fail
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            self._receive()
            delivered = link.finish()
            self._receive()
        if not delivered:
            self._transcript.note("The hub does not answer: your last input may be lost.", "red")
        if conversation.exists and not isinstance(self._failure, SessionNotFoundError):
            self._transcript.note(self._farewell(), "dim")
        self._screen.print(self._transcript.take(streaming=False))
        if self._failure:
            raise self._failure
        return exit_status

    async def _interact(self) -> int:
        app, loop = self._screen.app, asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, self._leave, 128 + number)
        ticking = asyncio.create_task(self._tick())
        try:
            return int(await app.run_async(handle_sigint=False, set_exception_handler=False))
        finally:
            ticking.cancel()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            gate = self._gate
            working = self._conversation.overview.busy and not gate.shown
            changing = gate.asking != gate.shown and not self._link.observing
            if working or changing or not self._link.inbox.empty():
                self._screen.app.invalidate()

    def _leave(self, exit_status: int) -> None:
        if self._screen.app.is_running and not self._screen.app.is_done:
            self._screen.app.exit(result=exit_status)

    def _receive(self) -> None:
        for _ in range(self._link.inbox.qsize()):
            match item := self._link.inbox.get():
                case Arrival():
                    self._transcript.show(item.record)
                    self._live, self._request = item.live, item.request if item.live else None
                case Note():
                    self._transcript.note(item.text, item.style)
                case _:
                    self._failure = self._failure or item
                    self._leave(1)

    def _update(self) -> None:
        screen, gate, transcript = self._screen, self._gate, self._transcript
        self._receive()
        request = self._request
        if request and request != gate.shown:
            transcript.present(request)
        screen.print(transcript.take(streaming=self._live))
        if request != gate.shown:
            gate.show(request, time.monotonic())  # its time counts from when it can be read
        if not self._link.observing:
            unread = bool(select.select([0], [], [], 0)[0])
            gate.update(time.monotonic(), typing=unread or bool(screen.input.text))
        overview = self._conversation.overview
        self._keyboard.own_work &= overview.busy
        screen.live = transcript.unsettled() if self._live else []
        queued = status.queue_lines(overview, screen.width())
        screen.above = [(_DIM, "".join(f"\n{line}" for line in queued)), *self._hint()]
        screen.label = self._label()
        mode, *parts = status.status_parts(overview, self._link.others)
        screen.status = [(_MODE_STYLES[mode], mode), (_DIM, " · ".join(["", *parts]))]

    def _hint(self) -> StyleAndTextTuples:
        gate, overview = self._gate, self._conversation.overview
        if self._link.observing:
            state, keys = "waits for an answer" if gate.shown else "", "observing · Ctrl-D leaves"
        elif gate.shown and gate.asking == gate.shown:
            return []
        elif gate.shown:
            state = "waits for you"
            keys = "send or clear your message to answer" if self._screen.input.text else ""
        else:
            state, keys = "", "Enter steers · Tab queues · Esc aborts · Ctrl-D detaches"
        if not state and overview.busy:
            state = status.activity(overview, now_ms())
        style = "ansiyellow" if gate.shown else "ansicyan"
        return [(style, f"\n{state}"), (_DIM, f"  {keys}")] if state else []

    def _label(self) -> tuple[str, str]:
        if (request := self._gate.asking) is None:
            return "bold", "> "
        approval = request.question is None
        return "bold ansiyellow", "Allow? [y/n, or n and a reason] " if approval else "Answer: "

    def _farewell(self) -> str:
        call, conversation = self._call, self._conversation
        flags = {"--remote": call.remote, "--config": call.config, "--data-dir": call.data_dir}
        words = [word for flag, value in flags.items() if value for word in (flag, value)]
        back = shlex.join(["clined", *words, "attach", conversation.id[-5:]])
        if not conversation.overview.busy:
            return f"Come back with `{back}`."
        if conversation.client.is_local:
            return f"Without a hub, the run stops with this process. Come back with `{back}`."
        return f"The run goes on. Come back with `{back}`."
