"""Each example of docs/sdk.md, run as it is written."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

from tests.support.model import KEY, call, say, shell

PAGE = Path(__file__).parents[2] / "docs" / "sdk.md"

# A phrase in an example, the call that the model makes for it, and what the example must print.
EXPECTED = {
    "what this project does": (None, "True All is well."),
    "List the files": (call("read_files", files=[{"path": "x"}]), "[read_files]\nSaw"),
    "How many bolts": (call("stock", part="bolt"), 'Saw {"bolt":120}'),
    "Clean up": (shell("touch made"), "Only `make test` may run."),
    "Review the": (None, "All is well.\nAll is well."),
    "Audit the": (None, "success"),
    "40 + 2": (call("add", a=40, b=2), "Saw 42\nAll is well."),
    "Echo": (None, "Hello."),
}


def answer(body):
    last = body["messages"][-1]["content"][-1]
    if last["type"] == "tool_result":
        return say(f"Saw {last['content'][-1]['text']}")
    calls = (made for phrase, (made, _) in EXPECTED.items() if phrase in last["text"])
    return next(calls, None) or say("All is well.")


def test_the_examples_print_what_they_should(world, monkeypatch, capsys):
    world.model.script = answer
    stored = {"settings": {"apiKey": KEY, "baseUrl": world.model.url}}
    world.write_settings("providers.json", json.dumps({"providers": {"anthropic": stored}}))
    monkeypatch.chdir(world.workspace)
    examples = re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)
    for example, (phrase, (_, printed)) in zip(examples, EXPECTED.items(), strict=True):
        assert phrase in example
        with mock.patch.dict(os.environ, world.environment, clear=True):
            exec(example, {"__name__": "example"})
        assert printed in capsys.readouterr().out


def test_importing_the_package_imports_nothing_else():
    probe = "import sys, clined; print([m for m in sys.modules if m.startswith('clined.')])"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "[]\n"
