"""Plain text for people. Colour is only for terminals, and foreign text never controls one."""

import itertools
import os
import sys
from typing import TextIO

from clined.cli.views import View
from clined.core.events import Record
from clined.core.events import run as ev
from clined.core.events.session import MessageAdded
from clined.core.messages import answers_in, reasoning_of, text_of
from clined.sdk.children import ChildEvent, child_line
from clined.sdk.describe import call_summary, duration, request_text, usage_summary
from clined.sdk.text import printable

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
_SHOWN_LINES = 8
_SHOWN_DIFF_LINES = 40
_QUIET_TOOLS = ("read_files", "search_codebase", "submit_and_exit")


class HumanView(View):
    def __init__(self, *, verbose: bool, transcript: bool) -> None:
        super().__init__()
        self._verbose = verbose
        self._transcript = transcript
        self._progress = sys.stdout if transcript else sys.stderr
        # A pipe gets each answer whole, so that a retried stream leaves nothing doubled in it.
        self._streaming = sys.stdout.isatty()
        self._open_line: TextIO | None = None
        self._said = ""
        self._streamed = False
        self._output = ""  # of the running command, as far as it was streamed

    def present(self, request: ev.ApprovalRequested) -> None:
        if not self._progress.isatty():
            super().present(request)

    def show(self, record: Record) -> None:
        if (task := self.task_in(record)) is not None and self._transcript:
            self._block(f"> {task}", "bold", limit=_SHOWN_DIFF_LINES)
        match event := record.event:
            case ev.RunStarted() if not self._transcript:
                self._block(f"session {record.stream}", "dim")
            case ev.TextStreamed() if self._streaming:
                self._streamed = True
                self._write(sys.stdout, event.text)
            case ev.ModelReplied():
                if self._verbose and (reasoning := reasoning_of(event.blocks)):
                    self._block(reasoning, "dim")
                self._say(text_of(event.blocks))
            case MessageAdded() if text := text_of(event.message.blocks):
                if event.message.role == "user":
                    self._block(f"> {text}", "bold")
                else:
                    self._say(text)
            case ev.ToolStarted():
                self._block(call_summary(event.name, event.input), "cyan", limit=_SHOWN_LINES)
            case ev.ToolStreamed(update=str(chunk)):
                self._output += chunk
                self._write(self._progress, chunk, "dim")
            case ev.ToolFinished():
                self._finished(event)
            case ev.ApprovalRequested():
                who = f"[{event.asker}] " if event.asker else ""
                what = "Question" if event.question else "Needs approval"
                self._block(f"{who}{what}: {request_text(event)}", "yellow")
            case ev.ApprovalResolved(cancelled=False):
                self._block(
                    f"{'Allowed' if event.approved else 'Denied'}. {event.text}".strip(), "yellow"
                )
            case ev.TurnFailed(error=text) | ev.Noticed(text=text):
                self._streamed = False
                self._block(text, "yellow")
            case _ if isinstance(event, ChildEvent):
                self._block(child_line(event), "dim")
            case ev.RunEnded():
                self._ended(event)

    def _say(self, text: str) -> None:
        if text and not self._streamed:
            self._end_line()
            self._write(sys.stdout, text)
        self._end_line()
        self._said, self._streamed = text or self._said, False

    def _finished(self, event: ev.ToolFinished) -> None:
        if event.input is not None and event.name != "ask_question":
            self._block(call_summary(event.name, event.input), "cyan", limit=_SHOWN_LINES)
        entries = answers_in(event.output)
        for entry in entries:
            if "diff" in entry:
                self._diff(entry["diff"])
            elif self._verbose or event.name not in _QUIET_TOOLS:
                self._block(self._unseen(entry["result"]), "dim", limit=_SHOWN_LINES)
            self._block(entry.get("error", ""), "red")
        if not entries and event.error:
            self._block(event.error, "red", limit=_SHOWN_LINES)
        elif not entries and event.name not in (*_QUIET_TOOLS, "ask_question"):
            self._block(event.result.text, "dim", limit=_SHOWN_LINES)
        self._output = ""

    def _unseen(self, output: str) -> str:
        """What of a command's output came after the part that was streamed."""
        shown = sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, self._output, output)))
        self._output = self._output[shown:]
        return output[shown:]

    def _diff(self, diff: str) -> None:
        lines = diff.splitlines()[2:]
        for line in lines if self._verbose else lines[:_SHOWN_DIFF_LINES]:
            self._block(line or " ", {"+": "green", "-": "red"}.get(line[:1], "dim"))
        if len(lines) > _SHOWN_DIFF_LINES and not self._verbose:
            self._block(f"… {len(lines) - _SHOWN_DIFF_LINES} more lines", "dim")

    def _ended(self, event: ev.RunEnded) -> None:
        self._streamed = False
        if event.reason not in ("completed", "unverified", "denied"):
            self._block(event.text, "red")
        elif event.text != self._said:
            self._say(event.text)
        turns = f"{event.turns} turn{'' if event.turns == 1 else 's'}"
        parts = [event.reason.replace("_", " "), turns, duration(event.duration_ms)]
        parts.append(usage_summary(event.usage + event.child_usage))
        parts += [f"{len(event.denials)} denied"] if event.denials else []
        self._block(" · ".join(parts), "dim")

    def _block(self, text: str, style: str, limit: int | None = None) -> None:
        lines = text.rstrip("\n").split("\n") if text else []
        if limit and len(lines) > limit + 1 and not self._verbose:
            lines[limit // 2 : -limit // 2] = [f"… {len(lines) - limit} more lines"]
        if lines:
            self._end_line()
            self._write(self._progress, "\n".join(lines) + "\n", style)

    def _end_line(self) -> None:
        if self._open_line:
            self._write(self._open_line, "\n")

    def _write(self, stream: TextIO, text: str, style: str | None = None) -> None:
        if not (text := printable(text)):
            return
        self._open_line = None if text.endswith("\n") else stream
        coloured = style and stream.isatty() and not os.environ.get("NO_COLOR")
        stream.write(f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if style and coloured else text)
        stream.flush()
