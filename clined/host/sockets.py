"""Whose a TCP connection is, as far as this machine's kernel knows."""

import contextlib
from pathlib import Path


def users_connecting(from_port: int, to_port: int) -> set[int]:
    """The uids that own such a connection's near end. None do if it comes from another machine."""
    ends = (f"{from_port:04X}", f"{to_port:04X}")
    users = set()
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError):  # a kernel without IPv6
            rows = map(str.split, Path("/proc/net", table).read_text().splitlines()[1:])
            users |= {int(row[7]) for row in rows if (row[1][-4:], row[2][-4:]) == ends}
    return users
