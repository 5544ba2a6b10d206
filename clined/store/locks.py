"""Who may do what with a log, as byte-range locks on one file beside it.

The locks belong to an open file description, so they exclude other users in the same process
too, and the kernel frees them however their holder ends.
"""

import fcntl
import hashlib
import os
import struct
from pathlib import Path

from clined.store.files import open_private

_OPEN, _HUB, _FIRST_SESSION = 0, 1, 2


class LogLocks:
    def __init__(self, log: Path) -> None:
        self._fd = open_private(log.with_suffix(".lock"))

    def share(self) -> bool:
        """Held by whoever has the log open."""
        return self._set(_OPEN, fcntl.F_RDLCK)

    def monopolise(self) -> bool:
        """Held while the log's file is replaced."""
        return self._set(_OPEN, fcntl.F_WRLCK)

    def claim_hub(self) -> bool:
        return self._set(_HUB, fcntl.F_WRLCK)

    def claim(self, session_id: str) -> bool:
        """Held by the one process that may append to a session."""
        return self._set(_offset(session_id), fcntl.F_WRLCK)

    def release(self, session_id: str) -> None:
        self._set(_offset(session_id), fcntl.F_UNLCK)

    def close(self) -> None:
        os.close(self._fd)

    def _set(self, offset: int, kind: int) -> bool:
        request = struct.pack("hhqqi4x", kind, os.SEEK_SET, offset, 1, 0)
        try:
            fcntl.fcntl(self._fd, fcntl.F_OFD_SETLK, request)
        except BlockingIOError:
            return False
        return True


def _offset(session_id: str) -> int:
    digest = hashlib.blake2b(session_id.encode(), digest_size=7).digest()
    return _FIRST_SESSION + int.from_bytes(digest)
