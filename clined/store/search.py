"""Full-text search over prompts, answers, commands and titles.

Any text is a valid query: each of its words must occur, whole or as the start of a longer one.
Hits come newest first, which lets a search stop at its limit instead of ranking every match.
"""

import contextlib
import re

from msgspec import Struct

from clined.core.events import Record
from clined.core.events import session as ev
from clined.core.events.run import ModelReplied
from clined.core.messages import Block, ToolUse, text_of
from clined.store.database import scalar
from clined.store.projection import Projection

# These scripts put no spaces between words, so each character is made a word of its own.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_BREAK = "\u200b"
_MIN_PREFIX = 3  # a shorter one matches much of the vocabulary


class Hit(Struct):
    document: int
    session_id: str
    sequence: int
    ordinal: int  # among the session's documents
    role: str
    snippet: str


class Search(Projection):
    version = 1
    eager = False
    kinds = frozenset(
        {"session.created", "session.updated", "session.erased", "message.added"}
        | {"prompt.accepted", "prompt.edited", "model.replied"}
    )
    schema = """
        CREATE TABLE sessions (id TEXT PRIMARY KEY, workspace TEXT) WITHOUT ROWID;
        CREATE TABLE documents (id INTEGER PRIMARY KEY, session TEXT, role TEXT, text TEXT);
        CREATE INDEX documents_by_session ON documents (session);
        CREATE VIRTUAL TABLE words USING fts5(
            text, content = documents, content_rowid = id, columnsize = 0,
            tokenize = 'unicode61 remove_diacritics 2'
        );
        INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
    """

    def find(self, text: str, limit: int, workspace: str | None = None) -> list[Hit]:
        """The newest match of each of up to `limit` sessions."""
        phrases = [
            '"{}"{}'.format(_split(word).replace('"', '""'), "*" * (len(word) >= _MIN_PREFIX))
            for word in text.replace("\0", " ").split()
            if any(map(str.isalnum, word))
        ]
        return self.query(lambda: self._find(" ".join(phrases) or '""', limit, workspace))

    def _find(self, query: str, limit: int, workspace: str | None) -> list[Hit]:
        sql = """
            SELECT id, session, role,
                (SELECT count(*) FROM documents WHERE session = d.session AND id < d.id),
                snippet(words, 0, '', '', '…', 16)
            FROM words CROSS JOIN documents d ON id = words.rowid
            WHERE words MATCH ?1 AND is_new(session)
                AND (?2 IS NULL OR ?2 = (SELECT workspace FROM sessions WHERE id = d.session))
            ORDER BY words.rowid DESC
        """
        hits: dict[object, Hit] = {}
        self.db.create_scalar_function("is_new", lambda *given: given[0] not in hits, 1)
        with contextlib.closing(self.db.execute(sql, (query, workspace))) as rows:
            for document, session, role, ordinal, snippet in rows:
                shown = snippet.replace(_BREAK, "")[:400]
                hits[session] = Hit(document, session, document // 2, ordinal, role, shown)
                if len(hits) == limit:
                    break
        return list(hits.values())

    def apply(self, record: Record) -> None:
        stream = record.stream
        match event := record.event:
            case ev.SessionCreated() | ev.SessionUpdated():
                if event.spec:
                    row = (stream, event.spec.workspace)
                    self.db.execute("REPLACE INTO sessions VALUES (?, ?)", row)
                self._add(record, "title", str(event.metadata.get("title") or ""))
            case ev.PromptAccepted() | ev.PromptEdited():
                self._add(record, "user", event.text or "")
            case ModelReplied():
                self._add_blocks(record, "assistant", event.blocks)
            case ev.MessageAdded():
                self._add_blocks(record, event.message.role, event.message.blocks)
            case ev.SessionErased():
                self.db.execute(
                    "INSERT INTO words (words, rowid, text)"
                    " SELECT 'delete', id, text FROM documents WHERE session = ?",
                    (stream,),
                )
                self.db.execute("DELETE FROM documents WHERE session = ?", (stream,))
                self.db.execute("DELETE FROM sessions WHERE id = ?", (stream,))

    def check(self) -> None:
        scalar(self.db, "INSERT INTO words (words, rank) VALUES ('integrity-check', 1)")

    def _add_blocks(self, record: Record, role: str, blocks: tuple[Block, ...]) -> None:
        self._add(record, role, text_of(blocks))
        lists = (block.input.get("commands") for block in blocks if isinstance(block, ToolUse))
        commands = (str(command) for each in lists if isinstance(each, list) for command in each)
        self._add(record, "command", "\n".join(commands))

    def _add(self, record: Record, role: str, text: str) -> None:
        if text.strip():
            document, text = record.sequence * 2 + (role == "command"), _split(text)
            row = (document, record.stream, role, text)
            self.db.execute("INSERT INTO documents VALUES (?, ?, ?, ?)", row)
            self.db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (document, text))


def _split(text: str) -> str:
    return _UNSPACED.sub(rf"{_BREAK}\g<0>{_BREAK}", text.replace("\0", " "))
