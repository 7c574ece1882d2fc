"""The running result of a `GridPool` or a `GlobalGraphPool`, over all events or over a sliding window."""

import math
from typing import NamedTuple

import numpy as np

_MIN_BLOCK = 1024  # events. Each call reduces one block anew, and each block stores a summary of every cell.


class _Packet(NamedTuple):
    times: np.ndarray
    cells: np.ndarray
    x: np.ndarray

    def rows(self, begin: int, end: int | None = None) -> "_Packet":
        return _Packet(*(array[begin:end] for array in self))


class _Summary(NamedTuple):
    totals: np.ndarray  # [cells, C]: sums or maxima
    counts: np.ndarray  # [cells]

    def copy(self) -> "_Summary":
        return _Summary(self.totals.copy(), self.counts.copy())


class Readout:
    """Pools events as they arrive.

    A maximum cannot be undone, and undoing a sum would accumulate rounding errors. So a window is a queue of
    two stacks. New packets join the back, which has one summary. When the oldest of them expires, all move to
    the front in blocks, each with a summary of the blocks after it. An event is thus reduced a fixed number
    of times, however long the window is.

    Args:
        reduction: `"max"`, `"mean"` or `"sum"`.
        shape: the pool's output shape for one graph.
        dtype: of the features.
        has_window: whether events will expire.
    """

    def __init__(self, reduction: str, shape: tuple[int, ...], dtype: str, has_window: bool) -> None:
        self._reduction, self._shape, self._dtype, self._has_window = reduction, shape, dtype, has_window
        self._combine = np.maximum if reduction == "max" else np.add
        self._cells, self._channels = math.prod(shape[:-1]), shape[-1]
        self.reset()

    def reset(self) -> None:
        self._front: list[tuple[_Packet, _Summary]] = []  # The oldest block is the last.
        self._back: list[_Packet] = []
        self._back_summary = self._empty()

    def add(self, times: np.ndarray, cells: np.ndarray, x: np.ndarray) -> None:
        packet = _Packet(times, cells, x)
        self._reduce(packet, self._back_summary)
        if self._has_window:
            self._back.append(packet)

    def expire(self, time: int) -> None:
        """Removes the events before `time`."""
        if self._back and self._back[0].times[0] < time:
            self._move_back_to_front(time)
        while self._front and self._front[-1][0].times[-1] < time:
            self._front.pop()
        if self._front and self._front[-1][0].times[0] < time:
            block, later = self._front[-1]
            self._front[-1] = block.rows(int(np.searchsorted(block.times, time))), later

    def result(self) -> np.ndarray:
        """`[1, *shape]`"""
        totals, counts = self._back_summary
        if self._front:
            block, later = self._front[-1]
            both = _Summary(self._combine(totals, later.totals), counts + later.counts)
            totals, counts = self._reduce(block, both)
        if self._reduction == "mean":
            totals = totals / np.maximum(counts, 1)[:, None]
        return (
            np.where(counts[:, None] > 0, totals, 0).astype(self._dtype, copy=False).reshape(1, *self._shape)
        )

    def _move_back_to_front(self, time: int) -> None:
        """The whole front has expired by now, since it is older."""
        events = _Packet(*map(np.concatenate, zip(*self._back, strict=True)))
        events = events.rows(int(np.searchsorted(events.times, time)))
        self.reset()
        later, size = self._empty(), max(_MIN_BLOCK, self._cells)
        for begin in reversed(range(0, len(events.times), size)):
            block = events.rows(begin, begin + size)
            self._front.append((block, later))
            if begin > 0:
                later = self._reduce(block, later.copy())

    def _empty(self) -> _Summary:
        shape = self._cells, self._channels
        totals = (
            np.full(shape, -np.inf, self._dtype) if self._reduction == "max" else np.zeros(shape, np.float64)
        )
        return _Summary(totals, np.zeros(self._cells, np.int64))

    def _reduce(self, packet: _Packet, summary: _Summary) -> _Summary:
        """Adds to `summary` in place. `ufunc.at` is fast only on flat arrays of one type."""
        entries = packet.cells[:, None].astype(np.intp) * self._channels + np.arange(self._channels)
        values = packet.x.astype(summary.totals.dtype, copy=False)
        self._combine.at(summary.totals.reshape(-1), entries.reshape(-1), values.reshape(-1))
        np.add.at(summary.counts, packet.cells, 1)
        return summary
