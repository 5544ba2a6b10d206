"""The few lines at the bottom that are redrawn. All else is printed once, into the scrollback."""

import sys
from collections.abc import Callable
from typing import Any

from prompt_toolkit import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    ConditionalContainer,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    Window,
)
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.widgets import SearchToolbar

from clined.cli.terminal.commands import COMMANDS

_INPUT_LINES = 8
_RESERVED_LINES = 6  # for the input and what is around it
_FRAME_SECONDS = 0.03


class Screen:
    """`before_draw` sets `live`, `above`, `label` and `status`, and may `print`."""

    def __init__(
        self, history: History, keys: KeyBindings, before_draw: Callable[[], None]
    ) -> None:
        self.live: list[str] = []
        self.above: StyleAndTextTuples = []
        self.label = ("bold", "> ")
        self.status: StyleAndTextTuples = []
        names = WordCompleter(list(COMMANDS), sentence=True, ignore_case=True)
        self.input = Buffer(history=history, completer=names, multiline=True)
        search = SearchToolbar()
        entry = Window(
            BufferControl(self.input, search_buffer_control=search.control, preview_search=True),
            height=Dimension(min=1, max=_INPUT_LINES),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=self._prefix,
        )
        rows: list[AnyContainer] = [
            ConditionalContainer(_rows(self._live), Condition(lambda: bool(self.live))),
            _rows(lambda: self.above),
            Window(height=1, char="─", style="ansibrightblack"),
            entry,
            search,
            _rows(lambda: self.status),
        ]
        # Without asking where the cursor is, the lines stay right below the transcript.
        output = Vt100_Output.from_pty(sys.stdout)
        output.enable_cpr = False
        self.app: Application[Any] = Application(
            Layout(HSplit(rows), entry),
            key_bindings=keys,
            output=output,
            erase_when_done=True,
            min_redraw_interval=_FRAME_SECONDS,
            before_render=lambda _: before_draw(),
        )
        self.app.ttimeoutlen, self.app.timeoutlen = 0.1, 0.2  # how long Esc waits for a second key

    def width(self) -> int:
        return self.app.output.get_size().columns - 1

    def print(self, lines: list[str]) -> None:
        """Add painted lines to the scrollback."""
        if lines:
            if self.app.is_running:
                self.app.renderer.erase()
                self.app.output.enable_bracketed_paste()  # erasing turns it off until the draw
            self.app.output.write_raw("".join(f"{line}\n" for line in lines))
            self.app.output.flush()

    def _live(self) -> ANSI:
        taken = _RESERVED_LINES + sum(part[1].count("\n") for part in self.above)
        room = max(self.app.output.get_size().rows - taken, 1)
        return ANSI("\n".join(self.live[-room:]))

    def _prefix(self, line: int, wrapped: int) -> StyleAndTextTuples:
        return [("", " " * len(self.label[1]))] if line or wrapped else [self.label]


def _rows(content: Callable[[], Any]) -> Window:
    return Window(FormattedTextControl(content), dont_extend_height=True)
