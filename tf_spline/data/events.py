"""Events as the rows that a model takes, and their augmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_spline.data.checks import numbers

Seed = int | Sequence[int] | np.random.Generator | None


def event_rows(events: Any) -> np.ndarray:
    """Returns events as int64 rows `(x, y, t, p)`, which `EventGraph` and exported models take.

    Example:

    >>> tf_spline.data.event_rows({"t": [250, 260], "x": [3, 5], "y": [4, 4], "p": [True, False]}).tolist()
    [[3, 4, 250, 1], [5, 4, 260, 0]]

    Args:
        events: named fields, as `tf_spline.io.as_events` takes them. Or one or more rows of whole numbers
            that start with x, y and t, whose values are kept.
    """
    if hasattr(events, "keys") or np.asarray(events).dtype.names:
        from tf_spline.io import as_events  # That package imports this one.

        named = as_events(events)
        return np.stack([named[field] for field in "xytp"], axis=1, dtype=np.int64)
    given = numbers("events", events)
    rows = given.reshape(0, 4) if given.shape == (0,) else np.atleast_2d(given)
    if rows.ndim != 2 or rows.shape[1] < 3:
        raise ValueError(
            f"`events` must have named fields, or rows (x, y, t, p). Received shape {given.shape}."
        )
    if not np.can_cast(rows.dtype, np.int64):
        limit = 2 ** (np.finfo(rows.dtype).nmant + 1) if rows.dtype.kind == "f" else 2**63 - 1
        if not (is_exact := (np.abs(rows) <= limit) & (np.floor(rows) == rows)).all():
            raise ValueError(
                f"`events` of type {rows.dtype} must be whole numbers up to {limit:,}. "
                f"Times are microseconds. Received the row {rows[is_exact.all(axis=1).argmin()].tolist()}."
            )
    return rows.astype(np.int64, copy=False)


def random_time_window(events: Any, duration: float, seed: Seed = None) -> np.ndarray:
    """Returns the events within a random stretch of time, as rows. It is never empty if `events` is not.

    Example:

    >>> events = [(0, 0, t, 1) for t in range(0, 1000, 10)]
    >>> len(tf_spline.data.random_time_window(events, duration=200, seed=0))
    21

    Args:
        events: as for `event_rows`, sorted by time.
        duration: the longest time from the first event to the last. A shorter recording stays whole.
        seed: for `np.random.default_rng`.
    """
    rows = event_rows(events)
    if not duration >= 0:
        raise ValueError(f"`duration` must not be negative. Received: {duration}")
    elapsed = rows[:, 2] - rows[:1, 2]
    if (np.diff(elapsed) < 0).any():
        raise ValueError("`events` must be sorted by time.")
    if len(rows) == 0 or elapsed[-1] <= duration:
        return rows
    # It starts at an event, so that a pause in the recording cannot fill it.
    start = elapsed[
        np.random.default_rng(seed).integers(np.searchsorted(elapsed, elapsed[-1] - duration) + 1)
    ]
    return rows[np.searchsorted(elapsed, start) : np.searchsorted(elapsed, start + duration, "right")]


def random_shift(
    events: Any, sensor_size: Sequence[int], max_shift: float, max_distortion: float = 0.0, seed: Seed = None
) -> np.ndarray:
    """Returns the events moved together by a random offset, as rows, without those that leave the sensor.

    Example:

    >>> moved = tf_spline.data.random_shift([(10, 10, 0, 1), (12, 10, 5, 0)], (34, 34), max_shift=3, seed=0)
    >>> (moved[1] - moved[0]).tolist()
    [2, 0, 5, -1]

    Args:
        events: as for `event_rows`.
        sensor_size: `(width, height)`.
        max_shift: in pixels, on each axis.
        max_distortion: also rotates, stretches and shears them about the sensor's centre, by a matrix whose
            entries differ from the identity's by at most this. The results are rounded to pixels.
        seed: for `np.random.default_rng`.
    """
    rows, rng, size = event_rows(events), np.random.default_rng(seed), np.asarray(sensor_size)
    if size.shape != (2,) or not (size > 0).all():
        raise ValueError(f"`sensor_size` must be a positive width and height. Received: {sensor_size}")
    if not (0 <= max_shift < np.inf and 0 <= max_distortion < 0.5):
        raise ValueError(
            "`max_shift` must not be negative, and `max_distortion` must be from 0 to below 0.5. "
            f"Received: {max_shift} and {max_distortion}"
        )
    matrix, centre = np.eye(2) + rng.uniform(-max_distortion, max_distortion, (2, 2)), (size - 1) / 2
    pixels = np.rint((rows[:, :2] - centre) @ matrix + (centre + rng.uniform(-max_shift, max_shift, 2)))
    moved = rows.copy()
    moved[:, :2] = pixels
    x, y = pixels.T
    return moved.compress((x >= 0) & (x < size[0]) & (y >= 0) & (y < size[1]), axis=0)
