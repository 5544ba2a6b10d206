"""One JSON file per session, for people and other programs to read.

A snapshot is a pure function of the session's events up to its `sequence`.
"""

from pathlib import Path

import msgspec
from msgspec import Struct

from clined.core.errors import DamagedLogError
from clined.core.messages import Json, Message, ToolResult, Usage, answers_in
from clined.core.session import Participant, RunSummary
from clined.core.spec import RunSpec
from clined.core.transcript import Transcript
from clined.store.files import write_private
from clined.store.index import Index
from clined.store.log import Log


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
    sequence: int


class Snapshots:
    def __init__(self, folder: Path, log: Log, index: Index) -> None:
        self.folder = folder
        self._log = log
        self._index = index

    def path(self, session_id: str) -> Path:
        return self.folder / f"{session_id}.json"

    def catch_up(self) -> None:
        """Write the snapshots that the index says are due."""
        while due := self._index.snapshots_due():
            for session_id, sequence in due:
                self.write(session_id, sequence)
            self._index.snapshots_written(due)

    def mend(self, session_id: str) -> None:
        """Write the snapshot again if it is missing or unreadable."""
        self.catch_up()
        if self.cursor(session_id) is None:
            self.write(session_id, self._log.head())

    def cursor(self, session_id: str) -> int | None:
        try:
            return msgspec.json.decode(self.path(session_id).read_bytes(), type=_Cursor).sequence
        except (FileNotFoundError, msgspec.DecodeError):
            return None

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
            for draft in self.folder.glob(f".{session_id}.json.*.tmp"):
                draft.unlink(missing_ok=True)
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
