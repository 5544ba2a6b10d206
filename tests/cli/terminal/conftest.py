import contextlib

import pytest

from tests.support.tty import Tty


@pytest.fixture
def tty():
    with contextlib.ExitStack() as stack:

        def opened(*arguments, **options):
            terminal = Tty(*arguments, **options)
            stack.callback(terminal.hang_up)
            return terminal

        yield opened
