"""A command's output, in bounded memory: its head and tail for the model, the rest on disk."""

import codecs
import contextlib
import os
from pathlib import Path

from clined.core.masking import Masker
from clined.store.files import open_private

EDGE_CHARS = 6000  # of the head, and of the tail
MAX_STREAMED_CHARS = 32_000
MAX_FILE_BYTES = 16 << 20
MAX_FOLDER_BYTES = 256 << 20


class Capture:
    def __init__(self, masker: Masker, folder: Path) -> None:
        self._masker = masker
        self._folder = folder
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._head = ""  # all there is, until it is too long to stream
        self._tail = ""
        self._length = 0
        self._streamed = 0
        self._file: int | None = None
        self._path: Path | None = None
        self._saved = 0
        self._saving = True

    def add(self, data: bytes) -> None:
        text, self._held = self._masker.split(self._held + self._decoder.decode(data))
        self._keep(text)

    def fresh(self) -> str:
        """What has not been streamed yet, up to the cap."""
        text, self._streamed = self._head[self._streamed :], len(self._head)
        return text

    def finish(self) -> str:
        self._keep(self._held + self._decoder.decode(b"", final=True))
        if self._file is not None:
            os.close(self._file)
        if self._length <= 2 * EDGE_CHARS:
            return self._head
        where = ""
        if self._path:
            part = "All of it is" if self._saving else f"The first {self._saved:,} bytes are"
            where = f" {part} in {self._path}"
        gap = f"\n[... {self._length - 2 * EDGE_CHARS:,} characters left out.{where} ...]\n"
        return self._head[:EDGE_CHARS] + gap + self._tail

    def _keep(self, text: str) -> None:
        self._length += len(text)
        if self._length > 2 * EDGE_CHARS and self._saving:
            self._save(text if self._path else self._head + text)
        self._head += text[: MAX_STREAMED_CHARS - len(self._head)]
        self._tail = (self._tail + text[-EDGE_CHARS:])[-EDGE_CHARS:]

    def _save(self, text: str) -> None:
        data = text.encode()
        try:
            if self._file is None:
                _make_room(self._folder)
                path = self._folder / f"{os.urandom(4).hex()}.txt"
                self._file, self._path = open_private(path, os.O_WRONLY), path
            written = os.write(self._file, data[: MAX_FILE_BYTES - self._saved])
        except OSError:
            written = 0  # a full disk costs the copy, not the command
        self._saved += written
        self._saving = written == len(data)


def _make_room(folder: Path) -> None:
    """Remove the session's oldest saved output until another full file fits."""
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        files = sorted(
            (e.stat().st_mtime, e.stat().st_size, e.path) for e in entries if e.is_file()
        )
        total = sum(size for _, size, _ in files)
        for _, size, path in files:
            if total + MAX_FILE_BYTES <= MAX_FOLDER_BYTES:
                break
            os.unlink(path)
            total -= size
