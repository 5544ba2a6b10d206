import re

import pytest

from clined.cli.terminal import markdown
from clined.cli.terminal.transcript import Transcript
from clined.core.events import Record
from clined.core.events.run import ModelReplied, TextStreamed, TurnFailed
from clined.core.messages import Text, Usage

SAMPLE = """# Title

A paragraph
of two lines.

1. one

   more of one
2. two

```python
def f():

    return 1
```
| a | b |
|---|---|
| 1 | 2 |

> quoted

The end."""
WORDS = [f"w{n}x" for n in range(3000)]
LONG = {
    "paragraphs": "\n\n".join(WORDS),
    "one line": " ".join(WORDS),
    "lines": "\n".join(WORDS),
    "code": "```\n" + "\n".join(f"# {word}" for word in WORDS) + "\n```\n",
    "a line of code": "```\n" + " ".join(WORDS) + "\n```\n",
    "list": "\n".join(f"- {word}" for word in WORDS),
    "table": "| h |\n|---|\n" + "\n".join(f"| {word} |" for word in WORDS),
}


def shown(text, step=None):
    transcript, lines = Transcript(lambda: 80, verbose=False), []
    for start in range(0, len(text), step) if step else ():
        transcript.show(Record(1, "s", 0, TextStreamed(text[start : start + step])))
        lines += transcript.take(streaming=True)
    reply = ModelReplied((Text(text),), "end_turn", "p", "m", Usage(), Usage(), Usage())
    transcript.show(Record(1, "s", 0, reply))
    lines += transcript.take(streaming=True)
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_a_streamed_reply_reads_as_a_whole_one(step):
    assert shown(SAMPLE, step) == shown(SAMPLE)


@pytest.mark.parametrize("shape", LONG)
def test_a_long_block_loses_nothing_and_is_not_parsed_again(shape, monkeypatch):
    sizes, parse = [], markdown._parse
    monkeypatch.setattr(markdown, "_parse", lambda text: sizes.append(len(text)) or parse(text))
    text = shown(LONG[shape] + "\n\nThe **end**.", 701)
    assert re.findall(r"w\d+x", text) == WORDS
    assert text.endswith("\nThe end.") and "```" not in text and "|" not in text
    assert text.count("# w") == LONG[shape].count("# w")
    assert max(sizes) <= markdown.MAX_OPEN + 701


def test_a_retried_reply_starts_afresh():
    transcript = Transcript(lambda: 80, verbose=False)
    for event in (TextStreamed("```\nvoid"), TurnFailed("cut off"), TextStreamed("again")):
        transcript.show(Record(1, "s", 0, event))
    assert transcript.unsettled() == ["", "again"]
