"""Markdown that arrives in pieces.

Finished blocks are handed over once and never parsed again, and the open one is cut when it
grows long, so the work is linear in the length of a reply.
"""

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, TableElement
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table

MAX_OPEN = 3000  # characters

# HTML and link definitions stay text: rich would drop them, and `List<T>` with them.
_parse = MarkdownIt("js-default").disable(["reference", "image"]).parse


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).removesuffix("\n")
        yield Padding.indent(Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True), 2)


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class Prose(Markdown):
    """Links show their address, and code has no background, so it suits any terminal's colours."""

    elements = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }

    def __init__(self, text: str, *, continued: bool = False) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = _parse(text)
        self.continued = continued  # it is the rest of a block that was cut


class MarkdownStream:
    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._continued = False

    def feed(self, text: str) -> None:
        self._pieces.append(text)

    def open(self) -> Prose:
        """What has not been handed over."""
        return Prose("".join(self._pieces), continued=self._continued)

    def settled(self) -> list[Prose]:
        """Take what no later text can change."""
        text = "".join(self._pieces)
        *lines, partial = text.split("\n")
        tokens = _parse(text.removesuffix(partial))
        done = []
        if start := _last_start(tokens, level=0):
            done.append(self._take("\n".join(lines[:start])))
            text = "\n".join([*lines[start:], partial])
        if len(text) > MAX_OPEN:
            head, text, continued = _cut(text)
            done.append(self._take(head))
            self._continued = continued
        self._pieces = [text]
        return done

    def _take(self, text: str) -> Prose:
        continued, self._continued = self._continued, False
        return Prose(text, continued=continued)


def _last_start(tokens: list[Token], level: int) -> int:
    """The line on which the last block of that depth begins."""
    return max((token.map[0] for token in tokens if token.map and token.level == level), default=0)


def _cut(text: str) -> tuple[str, str, bool]:
    """Two texts that read as this one long block does, and whether the block goes on."""
    *lines, partial = text.split("\n")
    tokens = _parse(text.removesuffix(partial))
    kind = tokens[0].type if tokens else ""
    # A fence's opening and a table's header are repeated, to keep the rest what it was.
    repeated = lines[: {"fence": 1, "table_open": 2}.get(kind, 0)]
    at = (kind.endswith("list_open") and _last_start(tokens, level=1)) or len(lines) - 1
    head, rest = lines[: max(at, 0)], "\n".join([*repeated, *lines[at:], partial])
    if len(rest) <= MAX_OPEN and at >= len(repeated):
        return "\n".join(head) + "\n", rest, kind != "table_open"
    # One line or item is too long by itself, so the cut comes before the last word.
    in_code = kind == "fence" and tokens[0].content.count("\n") == len(lines) - 1
    line_start = len(text) - len(partial)
    at = text.rfind(" ", max(line_start, len(text) - 100)) + 1
    at = at or (line_start if len(partial) < 100 else len(text))
    return text[:at], (f"{tokens[0].markup[:20]}\n" if in_code else "") + text[at:], True
