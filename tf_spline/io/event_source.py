"""What the readers of event files share: their interface, reading in blocks, and unwrapping time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from tf_spline.io import bounded

BLOCK = 1 << 15  # Events or words decoded at once, so that the temporary arrays stay in the cache.
_ZERO_TAIL = bytes(40)  # No camera repeats an event at the origin at time 0, but a failed copy does.


@dataclass(frozen=True)
class Options:
    """The caller's arguments. A reader that can seek may leave out the events before `start`."""

    start: int | None = None
    columns: str | None = None
    time_unit: str | None = None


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
    """Extends a counter of `bits` bits to int64, across calls. A drop of over half its range is a wrap."""

    def __init__(self, bits: int) -> None:
        self._period = 1 << bits
        self._last: int | None = None
        self._offset = 0

    def __call__(self, counter: np.ndarray) -> np.ndarray:
        values = counter.astype(np.int64)
        if len(values) == 0:
            return values
        steps = np.diff(values, prepend=values[0] if self._last is None else self._last)
        self._last = int(values[-1])
        values += self._offset
        if max(-steps.min(), steps.max()) > self._period // 2:
            # An event that is slightly late across a wrap rises by nearly the whole range.
            is_late = steps > self._period - self._period // 1024
            wraps = np.cumsum((steps < -self._period // 2).astype(np.int64) - is_late)
            values += wraps * self._period
            self._offset += int(wraps[-1]) * self._period
        return values


def check_order(t: np.ndarray, expected: str) -> None:
    """Refuses times that often step back by over 10 ms, as those decoded from other bytes do."""
    if 10 * np.count_nonzero(np.diff(t) < -10_000) > len(t):
        raise ValueError(f"it is damaged or no {expected}: its times are in no order")
