"""`clined demo`: the real hub, spoke, log and tools, with a scripted model."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import msgspec

from clined.cli.flags import run_options
from clined.cli.run import foreground
from clined.cli.shared import Invocation, complain, shared
from clined.cli.views import make_view
from clined.core.ids import new_session_id
from clined.core.messages import Json

_FILES = {
    "stats.py": """\
def median(values):
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]
""",
    "test_stats.py": """\
import unittest

from stats import median


class MedianTest(unittest.TestCase):
    def test_odd_count(self):
        self.assertEqual(median([3, 1, 2]), 2)

    def test_even_count(self):
        self.assertEqual(median([4, 1, 3, 2]), 2.5)
""",
}
_FIX = """\
    if len(ordered) % 2:
        return ordered[middle]
    return (ordered[middle - 1] + ordered[middle]) / 2
"""


def _script() -> list[Json]:
    def turn(text: str, tool: str | None = None, **input: object) -> Json:
        return {
            "text": text,
            "delay": 0.02,
            "tools": [{"name": tool, "input": input}] if tool else [],
        }

    tests = [f"{shlex.quote(sys.executable)} -B -m unittest"]
    return [
        turn("I will run the tests to see what fails.", "run_commands", commands=tests),
        turn(
            "The median of an even count is wrong. I will read the code.",
            "read_files",
            files=[{"path": "stats.py"}],
        ),
        turn(
            "It takes the upper middle value instead of the mean of the two.",
            "editor",
            path="stats.py",
            old_text="    return ordered[middle]\n",
            new_text=_FIX,
        ),
        turn("Now the tests again.", "run_commands", commands=tests),
        turn(
            "Fixed `median` in stats.py: with an even count it now averages the two middle values."
        ),
    ]


@click.command()
@shared
def demo(call: Invocation) -> int:
    """Watch a scripted model fix a failing test. It needs no key."""
    folder = Path(tempfile.mkdtemp(prefix="clined-demo-"))
    repository, script = folder / "repository", folder / "script.json"
    subprocess.run(["git", "init", "--quiet", repository], check=True)
    for name, content in _FILES.items():
        (repository / name).write_text(content)
    subprocess.run(["git", "add", "."], cwd=repository, check=True)
    script.write_bytes(msgspec.json.format(msgspec.json.encode(_script())))
    complain(f"the model in this demo is scripted, by {script}")
    complain(f"the hub, the spoke, the log and the tools are real, and work in {repository}")

    flags = {"provider": "script", "model": str(script), "cwd": str(repository), "act": True}
    request = {
        "sessionId": new_session_id(),
        "create": True,
        "options": run_options(flags, new_session=True),
    }
    with call.connect(start=True) as client:
        status = foreground(client, "Run the tests and fix what fails.", request, make_view(call))
    complain(f"replay it with `clined attach {request['sessionId']}`")
    return status
