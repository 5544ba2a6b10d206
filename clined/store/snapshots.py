"""One JSON file per session, for people and other programs to read.

A snapshot is a pure function of the session's events up to its `sequence`.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from clined.core.errors import DamagedLogError
from clined.core.messages import Json, Message, ToolResult, Usage, answers_in
from clined.core.session import Participant, RunSummary
from clined.core.spec import RunSpec
from clined.core.transcript import Transcript
from clined.store import layout
from clined.store.files import remove_tree, write_private
from clined.store.index import Index
from clined.store.log import TOMBSTONE, Log
from clined.store.progress import Progress, unwatched


class Diff(Struct):
    call_id: str
    path: str
    diff: str


class Snapshot(Struct, kw_only=True):
    version: int = 1
    session_id: str
    sequence: int
    status: str
    title: str
    created: int
    updated: int
    parent_id: str | None
    metadata: Json
    spec: RunSpec
    participants: dict[str, Participant]
    runs: dict[str, RunSummary]
    usage: Usage
    messages: list[Message]
    diffs: list[Diff]


class _Cursor(Struct):
    session_id: str
    sequence: int


class Snapshots:
    def __init__(self, data: Path, log: Log, index: Index) -> None:
        self.folder = data / layout.SESSIONS
        self._output = data / layout.OUTPUT
        self._log = log
        self._index = index

    def path(self, session_id: str) -> Path:
        return self.folder / f"{session_id}.json"

    def catch_up(self, progress: Progress = unwatched) -> None:
        """Write the snapshots that the index says are due."""
        done = total = 0
        while due := self._index.snapshots_due():
            total = total or self._index.count_snapshots_due()
            for session_id, sequence in due:
                self.write(session_id, sequence)
            self._index.snapshots_written(due)
            progress("writing snapshots", done := done + len(due), total)

    def mend(self, session_id: str) -> None:
        """Write the snapshot again if it is missing or unreadable."""
        self.catch_up()
        if self.read(session_id)[1] is None:
            self.write(session_id, self._log.last(session_id))

    def read(self, session_id: str) -> tuple[bytes | None, int | None]:
        """The file's content, if there is one, and its sequence, if it is a snapshot."""
        content = None
        try:
            content = self.path(session_id).read_bytes()
            return content, msgspec.json.decode(content, type=_Cursor).sequence
        except (FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
            return content, None

    def drop_strays(self) -> None:
        """Remove the snapshots of what is not in the log, as after a restore."""
        for name in self._names(r"(.+)\.json"):
            sequence = self.read(name[1])[1]
            if sequence and not self._log.sequences(name[1], sequence - 1, sequence, 1):
                self.path(name[1]).unlink(missing_ok=True)

    def drop_drafts(self) -> None:
        """Remove what a writer that was killed has left of an erased session."""
        for name in self._names(r"\.(.+)\.json\.\w+\.tmp"):
            if self._log.last(name[1], TOMBSTONE):
                (self.folder / name[0]).unlink(missing_ok=True)

    def _names(self, pattern: str) -> Iterator[re.Match[str]]:
        with os.scandir(self.folder) as entries:
            names = (entry.name for entry in entries if entry.is_file())
            yield from filter(None, map(re.compile(pattern).fullmatch, names))

    def render(self, session_id: str, sequence: int) -> bytes | None:
        """The file's content; None for a session that does not exist."""
        transcript = self._log.transcript(session_id, sequence)
        return _render(transcript, sequence) if transcript.session.exists else None

    def write(self, session_id: str, sequence: int) -> None:
        try:
            content = self.render(session_id, sequence)
        except DamagedLogError:
            return  # the index has recorded the damage, and an older snapshot may be of use
        if content is None:
            self.path(session_id).unlink(missing_ok=True)
            if self._log.last(session_id, TOMBSTONE) == self._log.last(session_id) != 0:
                remove_tree(self._output / session_id)
        else:
            write_private(self.path(session_id), content)


def _render(transcript: Transcript, sequence: int) -> bytes:
    session, messages = transcript.session, transcript.so_far()
    diffs = [
        Diff(block.call_id, str(entry["query"]), entry["diff"])
        for message in messages
        for block in message.blocks
        if isinstance(block, ToolResult)
        for entry in answers_in(block.output)
        if "diff" in entry
    ]
    snapshot = Snapshot(
        session_id=session.id,
        sequence=sequence,
        status=session.status,
        title=session.title,
        created=session.created,
        updated=session.updated,
        parent_id=session.parent_id,
        metadata=session.metadata,
        spec=session.spec,
        participants=session.participants,
        runs=session.runs,
        usage=session.usage,
        messages=messages,
        diffs=diffs,
    )
    return msgspec.json.encode(snapshot)
