"""Files as users write them."""

import json
import sys
from pathlib import Path

# How editors and people change a text without changing its meaning.
SAVINGS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank lines": lambda text: f"\n\n{text}\n\n",
}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def mock_server(*traits, **fields):
    script = Path(__file__).with_name("mcp_mock.py")
    return {"command": sys.executable, "args": ["-S", str(script), *traits]} | fields


def servers(**entries):
    return json.dumps({"mcpServers": entries}, indent=2, ensure_ascii=False)


def notices(journal):
    return [event.text for event in journal.of("noticed")]


def notes(journal):
    return [event.text for event in journal.of("note.added")]
