"""Reads that end at a limit, whatever a file holds or claims to."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any


def read_bytes(path: Path, most: int) -> bytes:
    """The whole file, which is refused unread if it has more than `most` bytes."""
    size = path.stat().st_size
    if size > most:
        raise ValueError(f"the file has {size:,} bytes, and the limit is {most:,}")
    with path.open("rb") as file:
        return file.read(size)


def chunks(stream: Any, most: int) -> Iterator[bytes]:
    """Up to `most` bytes, in pieces: `stream.read(most)` would reserve them all before it found any."""
    while chunk := stream.read(min(most, 1 << 20)):
        most -= len(chunk)
        yield chunk
