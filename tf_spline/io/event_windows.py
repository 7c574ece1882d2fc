"""Cuts a stream of event packets into windows of time or of count."""

from collections.abc import Generator, Iterable, Iterator

import numpy as np

from tf_spline.io.event_array import concatenate

MAX_DELAY = 10_000  # Microseconds by which an event may be out of order in a file that is read by time.


def between(packets: Iterable[np.ndarray], start: int | None, stop: int | None) -> Iterator[np.ndarray]:
    """Yields the events with `start <= t < stop`, and reads no further than a packet that lies after them."""
    for packet in packets:
        if start is not None:
            packet = packet.compress(packet["t"] >= start)
        if stop is not None and len(packet):
            if packet["t"].min() >= stop + MAX_DELAY:
                return
            packet = packet.compress(packet["t"] < stop)
        if len(packet):
            yield packet


def by_count(packets: Iterable[np.ndarray], count: int) -> Iterator[np.ndarray]:
    pending, total = [], 0
    for packet in packets:
        pending.append(packet)
        total += len(packet)
        if total >= count:
            events, complete = concatenate(pending), total - total % count
            yield from (events[first : first + count] for first in range(0, complete, count))
            pending, total = [events[complete:]], total - complete
    if total:
        yield concatenate(pending)


def by_duration(packets: Iterable[np.ndarray], duration: int, start: int | None) -> Iterator[np.ndarray]:
    """Holds each window back until `MAX_DELAY` after its end, so that late events land in their own."""
    pending: list[np.ndarray] = []
    edge, latest, has_begun = start, None, False
    for packet in packets:
        low, high = int(packet["t"].min()), int(packet["t"].max())
        if edge is None or (low < edge and not has_begun):
            edge = low
        latest = high if latest is None else max(latest, high)
        if low < edge:
            raise ValueError(
                f"its event at t={low} comes after one at t={latest}: read it whole, and sort it"
            )
        pending.append(packet)
        if (complete := (latest - MAX_DELAY - edge) // duration) > 0:
            rest = yield from _split(concatenate(pending), edge, duration, complete)
            pending, edge, has_begun = [rest], edge + complete * duration, True
    if edge is not None and latest is not None:
        yield from _split(concatenate(pending), edge, duration, (latest - edge) // duration + 1)


def _split(
    events: np.ndarray, edge: int, duration: int, count: int
) -> Generator[np.ndarray, None, np.ndarray]:
    """Yields `count` windows from the time `edge` on, and returns the events after them."""
    windows = (events["t"] - edge) // duration
    if (windows[1:] < windows[:-1]).any():
        order = np.argsort(windows, kind="stable")
        events, windows = events.take(order), windows[order]
    first = 0
    for window in range(count):
        last = int(windows.searchsorted(window, side="right"))
        yield events[first:last]
        first = last
    return events[first:]
