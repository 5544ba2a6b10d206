"""A session's events as lines for the scrollback, and a few below them that still change.

What to say of each event is `HumanView`'s decision. This decides how it looks.
"""

import difflib
from collections.abc import Callable
from typing import TextIO

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from clined.cli.terminal.markdown import MarkdownStream, Prose
from clined.cli.terminal.paint import paint
from clined.cli.views.human import HumanView
from clined.core.events import Record
from clined.core.events import run as ev
from clined.sdk.describe import request_text
from clined.sdk.text import printable, visible

_TAIL_CHARS = 2000
_TAIL_LINES = 5
_MAX_LINE = 1000  # characters of one line of a tool's output
_MAX_COMPARED = 500  # lines; comparing more can take minutes
_DIFF_STYLES = {"+": "green", "-": "red"}


class Transcript(HumanView):
    def __init__(self, width: Callable[[], int], *, verbose: bool) -> None:
        super().__init__(verbose=verbose, transcript=True)
        self._width = width
        self._lines: list[str] = []
        self._reply: MarkdownStream | None = None
        self._tail = ""  # of the reasoning, or of a running command's output
        self._in_prose = False

    def show(self, record: Record) -> None:
        match event := record.event:
            case ev.TextStreamed():
                self._reply, self._tail = self._reply or MarkdownStream(), ""
                self._reply.feed(printable(event.text))
            case ev.ReasoningStreamed(text=text) | ev.ToolStreamed(update=str(text)):
                self._tail = (self._tail + text)[-_TAIL_CHARS:]
            case ev.ApprovalRequested():
                pass  # `present` shows it, if it is still open when its turn comes
            case ev.ModelReplied() | ev.ToolFinished() | ev.TurnFailed() | ev.RunEnded():
                if isinstance(event, ev.RunEnded) and self._reply:
                    self._say("")
                elif isinstance(event, ev.TurnFailed):
                    self._reply = None
                self._tail = ""
                super().show(record)
            case _:
                super().show(record)

    def present(self, request: ev.ApprovalRequested) -> None:
        """Nothing of a request is left out, however long it is."""
        who = f"[{visible(request.asker)}] " if request.asker else ""
        title = "Question" if request.question is not None else "Needs approval"
        self._add(Text(f"? {who}{title}", "bold yellow"), gap=True)
        self._add(Padding.indent(_proposed_edit(request) or Text(request_text(request)), 2))

    def note(self, text: str, style: str = "") -> None:
        """Words of the terminal's own."""
        self._add(Text(printable(text), style), gap=True)

    def take(self, *, streaming: bool) -> list[str]:
        """The lines that are final. A reply that is only being replayed can wait for its end."""
        if self._reply and streaming:
            for prose in self._reply.settled():
                self._prose(prose)
        lines, self._lines = self._lines, []
        return lines

    def unsettled(self) -> list[str]:
        if self._reply:
            prose = self._reply.open()
            return [""] * (not prose.continued) + self._painted(prose)
        tail = "\n".join(line.rpartition("\r")[2] for line in self._tail.rstrip().splitlines())
        shown = Padding.indent(Text(printable(tail), "dim"), 2)
        return paint(shown, self._width())[-_TAIL_LINES:] if tail else []

    def _say(self, text: str) -> None:
        self._prose(self._reply.open() if self._reply else Prose(printable(text)))
        self._said, self._reply = text or self._said, None

    def _write(self, stream: TextIO, text: str, style: str | None = None) -> None:
        lines = printable(text).removesuffix("\n").split("\n")
        if style != "bold" and not self._verbose:
            lines = [line[:_MAX_LINE] + "…" * (len(line) > _MAX_LINE) for line in lines]
        body = Text("\n".join(lines), style or "")
        if style == "bold":
            self._add(body, gap=True)
        elif style == "cyan":
            self._add(Text.assemble(("● ", "cyan"), "\n  ".join(lines)), gap=True)
        else:
            self._add(Padding.indent(body, 2), gap=self._in_prose)

    def _prose(self, prose: Prose) -> None:
        if lines := self._painted(prose):
            self._lines += [""] * (not prose.continued) + lines
            self._in_prose = True

    def _painted(self, prose: Prose) -> list[str]:
        lines = paint(prose, self._width())
        return lines[1:] if lines[:1] == [""] else lines  # rich opens a list with a blank line

    def _add(self, renderable: RenderableType, *, gap: bool = False) -> None:
        self._lines += [""] * gap + paint(renderable, self._width())
        self._in_prose = False


def _proposed_edit(request: ev.ApprovalRequested) -> Text | None:
    """An `editor` call as a diff."""
    fields = {name: value for name, value in request.input.items() if value is not None}
    old, new = fields.pop("old_text", ""), fields.pop("new_text", None)
    if request.name != "editor" or not (isinstance(old, str) and isinstance(new, str)):
        return None
    before, after = (visible(side).split("\n") if side else [] for side in (old, new))
    lines = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    if len(lines) <= _MAX_COMPARED:
        lines = list(difflib.unified_diff(before, after, n=len(lines), lineterm=""))[3:]
    where = [
        f"edit {fields.pop('path', '')}",
        *(f"{key}: {value}" for key, value in fields.items()),
    ]
    changes = (Text(line, _DIFF_STYLES.get(line[:1], "dim")) for line in lines)
    return Text("\n").join([Text(visible(", ".join(where))), *changes])
