"""What the readers of event files share: their interface, reading in blocks, and unwrapping time."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tf_spline.io import bounded

BLOCK = 1 << 15  # Events or words decoded at once, so that the temporary arrays stay in the cache.
_MAX_HEADER_BYTES, _MAX_LINE_BYTES = 1 << 24, 1 << 16  # jAER puts all its preferences in the header.
_TEXT_LINE = re.compile(rb"[^\x00-\x08\x0e-\x1f]+\n")
_ZERO_TAIL = bytes(40)  # No camera repeats an event at the origin at time 0, but a failed copy does.


@dataclass(frozen=True)
class Options:
    """The caller's arguments. A reader that can seek may leave out the events before `start`."""

    start: int | None = None
    columns: str | None = None
    time_unit: str | None = None
    stream: str | None = None


@dataclass(frozen=True)
class Recording:
    """A reader's result: lazily decoded arrays of events, and the stated `(width, height)`."""

    packets: Iterator[np.ndarray]
    sensor_size: tuple[int, int] | None = None


def read_exactly(file: BinaryIO, size: int, what: str) -> bytes:
    content = b"".join(bounded.chunks(file, size)) if size > 0 else b""
    if len(content) != size:
        raise ValueError(f"it is truncated or damaged: {what} needs {size:,} bytes, and has {len(content):,}")
    return content


def header_lines(file: BinaryIO, prefix: bytes, last: str) -> list[str]:
    """Reads lines of text that start with `prefix`, up to the line `last`, and returns them in lower case."""
    lines: list[str] = []
    while lines[-1:] != [last]:
        if (position := file.tell()) > _MAX_HEADER_BYTES:
            raise ValueError(f"its header is longer than {_MAX_HEADER_BYTES:,} bytes")
        line = file.readline(_MAX_LINE_BYTES)
        if not line.startswith(prefix) or not _TEXT_LINE.fullmatch(line):
            if line.startswith(prefix) and line.isascii() and line.decode().rstrip().isprintable():
                raise ValueError("it is truncated within its header")
            file.seek(position)
            break
        lines.append(line.removeprefix(prefix).decode(errors="replace").strip().lower())
    return lines


def records(file: BinaryIO, dtype: np.dtype) -> Iterator[np.ndarray]:
    """Yields the rest of the file in blocks of fixed-size records."""
    position = file.tell()
    size = file.seek(0, 2) - position
    if size % dtype.itemsize:
        raise ValueError(
            f"it is truncated or in another format: its {size:,} bytes of events are no multiple of "
            f"{dtype.itemsize}"
        )
    file.seek(-min(size, len(_ZERO_TAIL)), 2)
    if file.read() == _ZERO_TAIL:
        raise ValueError("it is truncated or in another format: it ends in a run of zero bytes")
    file.seek(position)
    while block := file.read(BLOCK * dtype.itemsize):
        yield np.frombuffer(block, dtype)


class Unwrapper:
    """Extends a counter of `bits` bits to int64, across calls. A drop of over `max_drop` is a wrap-around."""

    def __init__(self, bits: int, max_drop: int | None = None) -> None:
        self._period = 1 << bits
        self._max_drop = self._period // 2 if max_drop is None else max_drop
        self._last: int | None = None
        self._offset = 0

    def __call__(self, counter: np.ndarray) -> np.ndarray:
        values = counter.astype(np.int64)
        if len(values) == 0:
            return values
        steps = np.diff(values, prepend=values[0] if self._last is None else self._last)
        self._last = int(values[-1])
        values += self._offset
        if (is_wrap := steps < -self._max_drop).any():
            wraps = np.cumsum(is_wrap)
            values += wraps * self._period
            self._offset += int(wraps[-1]) * self._period
        return values


def check_order(t: np.ndarray, expected: str) -> None:
    """Refuses times that often step back by over 10 ms, as those decoded from other bytes do."""
    if 10 * np.count_nonzero(np.diff(t) < -10_000) > len(t):
        raise ValueError(f"it is damaged or no {expected}: its times are in no order")


def choose_stream(streams: Collection[str], wanted: str | None) -> str:
    """Returns the wanted one of a file's event streams, or its only one."""
    if not streams:
        raise ValueError("it has no event stream")
    if wanted is None and len(streams) == 1:
        return next(iter(streams))
    if wanted is None or wanted not in streams:
        problem = "has several event streams" if wanted is None else f"has no event stream {wanted!r}"
        raise ValueError(f"it {problem}: pass stream={' or '.join(map(repr, sorted(streams)))}")
    return wanted
