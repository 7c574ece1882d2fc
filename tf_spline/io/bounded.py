"""Size-limited reads, which do not trust declared sizes, and errors that name the file."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def file_size(path: Path, limit: int) -> int:
    """Returns the file's size in bytes, or raises `ValueError` if that is over `limit`."""
    size = path.stat().st_size
    if size > limit:
        raise ValueError(f"the file has {size:,} bytes, and the limit is {limit:,}")
    return size


def read_bytes(path: Path, limit: int) -> bytes:
    """Returns the whole file. One of more than `limit` bytes is refused before it is read."""
    size = file_size(path, limit)
    with path.open("rb") as file:
        return file.read(size)


def chunks(stream: Any, limit: int) -> Iterator[bytes]:
    """Yields up to `limit` bytes in chunks, since `stream.read(limit)` would allocate them all up front."""
    while chunk := stream.read(min(limit, 1 << 20)):
        limit -= len(chunk)
        yield chunk


@contextlib.contextmanager
def errors_naming(path: str | os.PathLike) -> Iterator[None]:
    """Puts the file's name before the message of a `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {Path(path)}: {error}") from None
