"""Turns rich's renderables into lines for a terminal.

All that is shown passes through here, and loses its control characters after it has been laid
out: Markdown can spell one as an entity.
"""

import io
import os

from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.theme import Theme

from clined.sdk.text import printable

_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.block_quote": "italic",
        "markdown.link_url": "underline",
        "markdown.item.bullet": "dim",
        **{f"markdown.h{level}": "bold" for level in range(1, 7)},
    }
)
_console = Console(file=io.StringIO(), theme=_THEME, force_terminal=True, color_system="standard")


def paint(renderable: RenderableType, width: int) -> list[str]:
    options = _console.options.update(width=max(width, 10))
    return [_line(line) for line in _console.render_lines(renderable, options, pad=False)]


def _line(segments: list[Segment]) -> str:
    """Padding is dropped: it would be copied with the text, and wrap in a narrower window."""
    plain = "".join(segment.text for segment in segments)
    left, parts = len(plain.rstrip(" ")), []
    for text, style, _ in segments:
        shown, left = printable(text[:left]), max(left - len(text), 0)
        if style and os.environ.get("NO_COLOR"):
            style = style.without_color
        parts.append(style.render(shown, color_system=ColorSystem.STANDARD) if style else shown)
    return "".join(parts)
