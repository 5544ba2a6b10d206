"""Reads server-sent events a network chunk at a time, so that a burst costs one delta."""

from collections.abc import Iterable, Iterator


def data_batches(chunks: Iterable[bytes]) -> Iterator[list[bytes]]:
    """The `data:` lines that each chunk completes. Model APIs put a whole event on one."""
    partial: list[bytes] = []
    for chunk in chunks:
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            lines = b"".join([*partial, whole]).splitlines()
            partial = []
            yield [line[5:] for line in lines if line.startswith(b"data:")]
        partial.append(rest)
    if (last := b"".join(partial)).startswith(b"data:"):
        yield [last[5:]]
