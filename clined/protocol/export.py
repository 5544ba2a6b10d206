"""A session as a document. What users, models and tools wrote stays text in each format."""

import html
import re
from collections.abc import Iterator
from typing import Literal

import msgspec

from clined.core.ids import iso
from clined.core.messages import Image, Message, Text, Thinking, ToolResult, ToolUse, dollars
from clined.core.session import Session
from clined.protocol import records

Format = Literal["markdown", "html", "json"]

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h2, summary, header p { font-size: .875rem; opacity: .75 }
h2 { margin: 1.5rem 0 .25rem }
section p, pre { white-space: pre-wrap; margin: .25rem 0 }
pre { padding: .75rem; border-radius: .375rem; background: #8882; font-size: .8125rem }
img { max-width: 100% }
"""


def export(session: Session, messages: list[Message], format: Format) -> str:
    if format == "json":
        document = {"session": records.snapshot(session), "messages": records.messages(messages)}
        return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"
    parts = _html(session, messages) if format == "html" else _markdown(session, messages)
    return ("\n" if format == "html" else "\n\n").join(parts) + "\n"


def _facts(session: Session) -> str:
    spec, used = session.spec, session.usage + session.child_usage
    facts = (session.id, iso(session.created), f"{spec.provider}/{spec.model}", spec.workspace)
    return " · ".join((*facts, session.status, dollars(used.cost, used.unpriced)))


def _parts(messages: list[Message]) -> Iterator[tuple[str, str | Image, bool]]:
    """Each part's heading, its content, and whether it is speech rather than detail."""
    for message in messages:
        for block in message.blocks:
            match block:
                case Text():
                    yield message.role.title(), block.text, True
                case Image():
                    yield "Image", block, True
                case Thinking():
                    yield "Reasoning", block.text, False
                case ToolUse():
                    input = msgspec.json.format(msgspec.json.encode(block.input)).decode()
                    yield f"Call: {block.name}", input, False
                case ToolResult():
                    yield f"{'Error' if block.error else 'Result'}: {block.name}", block.text, False
                    yield from (("Image", image, False) for image in block.images)


def _html(session: Session, messages: list[Message]) -> Iterator[str]:
    title = html.escape(session.title or session.id)
    yield '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width, initial-scale=1">'
    yield f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
    yield f"<title>{title}</title>\n<style>{_STYLE}</style>"
    yield f"<header><h1>{title}</h1><p>{html.escape(_facts(session))}</p></header>"
    for heading, content, speech in _parts(messages):
        if isinstance(content, Image):
            source = html.escape(f"data:{content.media_type};base64,{content.data}")
            body = f'<img alt="An attached image" src="{source}">'
        else:
            body = "<{0}>{1}</{0}>".format("p" if speech else "pre", html.escape(content))
        if speech:
            yield f"<section><h2>{heading}</h2>{body}</section>"
        else:
            yield f"<details><summary>{html.escape(heading)}</summary>{body}</details>"
    yield "</html>"


def _markdown(session: Session, messages: list[Message]) -> Iterator[str]:
    """Content is fenced, as a viewer would otherwise run its HTML and fetch its images."""
    yield f"# {_inline(session.title or session.id)}"
    yield _inline(_facts(session))
    for heading, content, speech in _parts(messages):
        yield f"{'##' if speech else '###'} {_inline(heading)}"
        text = f"({content.media_type})" if isinstance(content, Image) else content
        fence = "`" * (max(map(len, re.findall("`{3,}", text)), default=2) + 1)
        yield f"{fence}\n{text}\n{fence}"


def _inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
