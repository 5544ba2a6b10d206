"""Finds all that a bash script would run, set and redirect.

The grammar is tree-sitter's, which in places reads less than bash does: it misses backticks in
a here-document, for one. So nothing is taken on trust. Only the constructs named here pass, and
every byte of the script must be accounted for by one of them or be provably inert.
"""

import itertools
import re
from collections.abc import Sequence

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from clined.agent.guards.words import MANY, NAME, ONE, Words, shown, unjudgeable

_BASH = Language(tree_sitter_bash.language())

_GROUPS = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("redirected_statement", "variable_assignments", "if_statement", "elif_clause"),
    *("else_clause", "for_statement", "while_statement", "do_group", "case_statement"),
    *("case_item", "command_substitution", "process_substitution"),
}
_COMMANDS = {"command", "declaration_command", "unset_command", "test_command"}
_PLAIN = {"word", "number", "variable_name", "test_operator", "extglob_pattern", "regex"}
_PUNCTUATION = {
    *("&&", "||", "|", "|&", ";", ";;", "&", "!", "(", ")", "{", "}", "$(", "<(", ">(", "`"),
    *("if", "then", "elif", "else", "fi", "for", "in", "while", "until", "do", "done"),
    *("case", "esac"),
}
_LITERAL_TOKENS = {"=", "==", "!=", "=~", "!", "[", "]", "[[", "]]", "unset", "export", "local"}

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_SPACE = re.compile(r"(?:[ \t]|(?<=[ \t])\\\n)*")
_BLANK = re.compile(r"(?:[ \t\n]|(?<=[ \t])\\\n)*")
_BARE = re.compile(r"""(?:\\.|[^ \t\n\\'"`$;&|<>()])+""")
_INERT = re.compile(r"(?:\\.|[^\\`$]|\$(?![\w({\[@*#?$!\\-]))*")
# Arithmetic, subscripts, offsets, `${!x}` and `${x@P}` all run what a variable's value spells.
_ARITHMETIC = re.compile(r"\$\(\([\d \t+*/%-]+\)\)")
_PARAMETER = rf"(?:{NAME}|\d+|[@*#?$!])"
_OPERAND = rf"""(?::?[-+?]|[#%/^,])(?:[^`$\\'"{{}}()<>\n]|\${NAME}\b)*"""
_EXPANSION = re.compile(rf"\${_PARAMETER}|\$\{{#?{_PARAMETER}\}}|\$\{{(?:{NAME}|\d){_OPERAND}\}}")
_DELIMITER = re.compile(r"""(['"]?)([\w.-]+)\1""")
_HARMLESS_REDIRECT = re.compile(r"\d?[<>]& ?(?:\d|-)|[\d&]?(?:>>?|<) ?/dev/null")


class Script:
    """Raises `DeniedError` for a script that cannot be judged."""

    def __init__(self, text: str) -> None:
        self.commands: list[Words] = []
        self.variables: list[str] = []  # as NAME=value
        self.redirects: list[str] = []  # those that open a file
        if _CONTROL.search(text):
            raise unjudgeable("A command with control characters")
        self._source = text.encode(errors="replace")
        root = Parser(_BASH).parse(self._source).root_node
        if root.has_error:
            raise unjudgeable("A command that does not parse as bash")
        self._expect(_BLANK, 0, root.start_byte)
        self._expect(_BLANK, root.end_byte, len(self._source))
        self._statement(root)

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode()

    def _expect(self, shape: re.Pattern[str], start: int, end: int) -> str:
        if not shape.fullmatch(text := self._source[start:end].decode()):
            raise unjudgeable(shown(text.strip() or "a line break here"))
        return text

    def _refuse(self, node: Node) -> Exception:
        return unjudgeable(shown(self._text(node)))

    def _parts(self, node: Node, gap: re.Pattern[str]) -> Sequence[Node]:
        """A node's children, with nothing but `gap` around them."""
        position = node.start_byte
        for child in node.children:
            self._expect(gap, position, child.start_byte)
            position = child.end_byte
        self._expect(gap, position, node.end_byte)
        return node.children

    def _statement(self, node: Node) -> None:
        kind = node.type
        if kind in _GROUPS:
            self._group(node)
        elif kind in _COMMANDS:
            self._command(node)
        elif kind == "variable_assignment":
            self.variables.append(self._assignment(node))
        elif kind == "variable_name":  # of a `for` loop
            self.variables.append(f"{self._text(node)}={ONE}")
        elif kind.endswith("_redirect"):
            self._redirect(node)
        elif kind == "comment":
            before = self._source[max(node.start_byte - 2, 0) : node.start_byte]
            if before[-1:] not in b" \t\n;" or before[:1] == b"\\":
                raise self._refuse(node)
        elif kind not in _PUNCTUATION:
            self._word(node)

    def _group(self, node: Node) -> None:
        text = self._text(node)
        # Bash finds the closing backtick before it looks at quotes, and then strips backslashes.
        ticked = node.type == "command_substitution" and text[0] == "`"
        if (ticked and re.search(r"[`\\#\n]", text[1:-1])) or text.startswith(("((", "$((")):
            raise self._refuse(node)
        for child in self._parts(node, _SPACE if node.type == "redirected_statement" else _BLANK):
            self._statement(child)

    def _command(self, node: Node) -> None:
        words: Words = []
        parts = self._flat(node)
        if any(left.end_byte == right.start_byte for left, right in itertools.pairwise(parts)):
            raise self._refuse(node)
        for part in parts:
            if part.type.endswith("_redirect") or (
                not words and part.type == "variable_assignment"
            ):
                self._statement(part)
            elif part.type == "variable_assignment":
                words.append(self._assignment(part))
            elif part.type in _LITERAL_TOKENS or (words[:1] == ["[["] and part.type == "&&"):
                words.append(part.type)
            else:
                words.append(self._word(part))
        if words:
            self.commands.append(words)

    def _flat(self, node: Node) -> list[Node]:
        """A command's words. The grammar nests those of `[`, which to bash is a plain command."""
        nesting = ("command_name", "unary_expression", "binary_expression")
        return [
            part
            for child in self._parts(node, _SPACE)
            for part in (self._flat(child) if child.type in nesting else [child])
        ]

    def _assignment(self, node: Node) -> str:
        name, sign, *value = self._parts(node, re.compile(""))
        if not re.fullmatch(NAME, self._text(name)) or sign.type != "=":
            raise self._refuse(node)
        return f"{self._text(name)}={''.join(map(self._word, value))}".replace(MANY, ONE)

    def _word(self, node: Node) -> str:
        pieces = self._parts(node, re.compile("")) if node.type == "concatenation" else [node]
        word = "".join(map(self._piece, pieces))
        bare = "".join(self._text(piece) if piece.type in _PLAIN else "_" for piece in pieces)
        bare = re.sub(r"\\.", "_", bare)
        braces = "{" in bare and "}" in bare and ("," in bare or ".." in bare)
        return MANY if braces or ("[" in bare and "]" in bare) or re.match("~[^/]", bare) else word

    def _piece(self, node: Node) -> str:
        kind, text = node.type, self._text(node)
        if kind in _PLAIN and _BARE.fullmatch(text):
            return re.sub(r"\\(.)|[*?]", lambda found: found[1] or MANY, text)
        if kind == "raw_string" and re.fullmatch("'[^']*'", text):
            return text[1:-1]
        if kind == "ansi_c_string" and re.fullmatch(r"\$'(?:[^'\\]|\\[^'c])*'", text):
            return ONE
        if kind == "string":
            return self._quoted(node, node.start_byte + 1, node.end_byte - 1)
        if kind in ("command_substitution", "process_substitution"):
            self._group(node)
            return MANY
        if kind == "brace_expression" or _ARITHMETIC.fullmatch(text) or _EXPANSION.fullmatch(text):
            return MANY
        raise self._refuse(node)

    def _quoted(self, node: Node, start: int, end: int) -> str:
        """Text in double quotes or a here-document, where only `$` and backticks are live."""
        word = ""
        for child in (*node.named_children, None):
            if child and child.type.endswith("_content"):
                continue
            if child:  # the grammar may count the space before an expansion as part of it
                if self._text(child)[0] not in "$`":
                    raise self._refuse(node)
                self._piece(child)
            literal = self._expect(_INERT, start, child.start_byte if child else end)
            if node.type == "string" and '"' in re.sub(r"\\.", "", literal):
                raise self._refuse(node)
            word += re.sub(r'\\([$`"\\])', r"\1", literal)
            if child:
                word += MANY if self._text(child) in ("$@", "${@}") else ONE
                start = child.end_byte
        return word

    def _redirect(self, node: Node) -> None:
        if self._source[node.start_byte - 1 : node.start_byte] == b"}":  # `{name}>` sets a variable
            raise self._refuse(node)
        if node.type == "heredoc_redirect":
            self._heredoc(node)
            return
        targets = [
            p for p in self._parts(node, _SPACE) if p.is_named and p.type != "file_descriptor"
        ]
        if len(targets) > 1:
            raise unjudgeable("An argument after a redirect")
        for target in targets:
            self._word(target)
        if node.type == "file_redirect" and not _HARMLESS_REDIRECT.fullmatch(self._text(node)):
            self.redirects.append(self._text(node))

    def _heredoc(self, node: Node) -> None:
        """Find the body as bash does, and insist that the grammar found the same."""
        parts = [part for part in node.children if part.type != "file_descriptor"]
        kinds = [part.type for part in parts]
        if kinds[1:2] + kinds[-2:] != ["heredoc_start", "heredoc_body", "heredoc_end"]:
            raise self._refuse(node)
        operator, opening, *rest, body, _ = parts
        start = self._source.find(b"\n", node.start_byte) + 1
        *lines, last = self._source[start : node.end_byte].decode().split("\n")
        if (
            not (delimiter := _DELIMITER.fullmatch(self._text(opening)))
            or last.lstrip("\t" if operator.type == "<<-" else "") != delimiter[2]
            or any(line.lstrip("\t").startswith(delimiter[2]) for line in lines)
            or self._source[node.end_byte : node.end_byte + 1] not in b"\n"
            or [opening, *rest][-1].end_byte >= start
        ):
            raise unjudgeable("A here-document in this form")
        for left, right in itertools.pairwise([operator, opening, *rest, None]):
            assert left
            self._expect(_SPACE, left.end_byte, right.start_byte if right else start - 1)
        if rest and rest[0].type not in ("file_redirect", "pipeline", "&&", "||"):
            raise unjudgeable("An argument after a here-document's delimiter")
        for part in rest:
            self._statement(part)
        if not delimiter[1]:
            self._quoted(body, start, node.end_byte - len(last.encode()))
