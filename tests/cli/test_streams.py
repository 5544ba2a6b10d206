"""Closed or full streams and odd arguments give a result or one line, never a traceback."""

import os

import pytest

from tests.support.model import say


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_run_needs_none_of_its_streams(shared, closed):
    flags = shared.scripted(say("done"))
    done = shared.run(*flags, "do it", "-", preexec_fn=lambda: os.close(closed))
    assert done.stdout == ("" if closed == 1 else "done\n")


@pytest.mark.parametrize("arguments", [("-V",), ("hub", "status"), ("hub", "status", "--json")])
def test_output_that_cannot_be_written_is_one_error(shared, arguments):
    with open("/dev/full", "w") as full:
        [line] = shared.run(*arguments, stdout=full, status=1).stderr.splitlines()
    assert "No space left" in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("attach", "a\udcff"), "no session matches"),
        (("history", "--data-dir", "a\udcff"), "not UTF-8"),
        (("--max-cost", "nan", "do it"), "--max-cost"),
        (("--timeout", "nan", "do it"), "--timeout"),
    ],
)
def test_an_odd_argument_is_refused(shared, arguments, cause):
    [line] = shared.run(*arguments, status=2).stderr.splitlines()
    assert cause in line
