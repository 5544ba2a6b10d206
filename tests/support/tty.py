"""A person at a terminal: the real executable on a pty, and the screen that it draws."""

import fcntl
import os
import pty
import select
import struct
import termios

import pyte

from tests.support.world import PATIENCE, until

ENTER, TAB, ESCAPE, UP = "\r", "\t", "\x1b", "\x1b[A"
CTRL_C, CTRL_D, CTRL_R = "\x03", "\x04", "\x12"


class _Screen(pyte.Screen):
    def __init__(self, columns, lines):
        super().__init__(columns, lines)
        self.scrollback = []

    def row(self, number):
        return "".join(self.buffer[number][x].data for x in range(self.columns)).rstrip()

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()


class Tty:
    def __init__(self, world, *arguments, columns=100, rows=30, env=None):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.raw = b""
        self._screen = _Screen(columns, rows)
        self._stream = pyte.ByteStream(self._screen)
        self.process = world.spawn(
            *arguments,
            env={"TERM": "xterm-256color"} | (env or {}),
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)

    def text(self):
        """The scrollback and the screen."""
        while select.select([self._ours], [], [], 0)[0]:
            try:
                data = os.read(self._ours, 1 << 16)
            except OSError:
                break
            self.raw += data
            self._stream.feed(data)
        rows = map(self._screen.row, range(self._screen.lines))
        return "\n".join([*self._screen.scrollback, *rows]).rstrip()

    def expect(self, words, times=1):
        try:
            until(lambda: self.text().count(words) >= times, repr(words), PATIENCE / 2)
        except AssertionError as error:
            raise AssertionError(f"{error} in:\n{self.text()}") from None
        return self

    def ready(self):
        """Until the status line is drawn, keys are the shell's to echo."""
        return self.expect(" out · ")

    def idle(self):
        until(lambda: " working" not in self.text() and " out · " in self.text())
        return self

    def type(self, *keys):
        os.write(self._ours, "".join(keys).encode())
        return self

    def enter(self, line):
        return self.type(line, ENTER)

    def ended(self):
        until(lambda: (self.text(), self.process.poll())[1] is not None, "its end")
        self.text()
        return self.process.returncode

    def hang_up(self):
        if self._ours is not None:
            os.close(self._ours)
            self._ours = None
