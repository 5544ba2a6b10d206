"""Reading and replacing the files that tools work on, whatever their encoding."""

import codecs
import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from clined.core.errors import ToolError
from clined.host.workfiles import open_exactly

MAX_EDITED_BYTES = 256 << 20
SAMPLE_BYTES = 200_000

_COMMON = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1250"),
    *("cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "koi8-r", "iso8859-2"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def encoding_of(content: bytes) -> str | None:
    """None for what is not text."""
    sample = content[:SAMPLE_BYTES]
    with contextlib.suppress(UnicodeDecodeError):  # a guess costs a spoke 80 ms and 28 MB
        if "\0" not in codecs.utf_8_decode(sample, "strict", len(sample) < SAMPLE_BYTES)[0]:
            return "utf-8-sig"
    import chardet

    return chardet.detect(sample, include_encodings=_COMMON, no_match_encoding="utf-8")["encoding"]


def open_regular(path: Path) -> BinaryIO:
    descriptor = open_exactly(path)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise ToolError(f"{path} is not a regular file.")
    return open(descriptor, "rb")


@dataclass(frozen=True)
class TextFile:
    """A file to edit. `content` is UTF-8, and converts back to exactly the bytes it came from."""

    content: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def read(cls, path: Path) -> "TextFile":
        with open_regular(path) as file:
            if os.fstat(file.fileno()).st_size > MAX_EDITED_BYTES:
                raise ToolError(f"{path} is over {MAX_EDITED_BYTES >> 20} MiB, too big to edit.")
            raw = file.read()
        encoding = codecs.lookup(encoding_of(raw) or "utf-8").name
        if encoding in ("utf-16", "utf-32"):  # these codecs would write this machine's byte order
            encoding += "-le" if raw.startswith(codecs.BOM_LE) else "-be"
        if not encoding.startswith("utf-8"):
            with contextlib.suppress(UnicodeError):
                if (text := raw.decode(encoding)).encode(encoding) == raw:
                    return cls(text.encode(), encoding)
        return cls(raw)

    def encoded(self, content: bytes) -> bytes:
        try:
            return content if self.encoding == "utf-8" else content.decode().encode(self.encoding)
        except UnicodeEncodeError as error:
            missing = error.object[error.start]
            raise ToolError(f"The file is in {self.encoding}, which has no {missing!r}.") from None


def check_not_read_only(path: Path) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise ToolError(f"{path} is read-only.")
