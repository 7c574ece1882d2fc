"""The structured array that holds events, and the conversion of other arrays to it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

EVENT_DTYPE = np.dtype([("x", np.int32), ("y", np.int32), ("t", np.int64), ("p", np.int32)])
"""An event: its pixel, its time in microseconds, and its polarity as 0 or 1."""

FIELDS = "xytp"
MAX_PIXEL = 65_535
MAX_TIME = 2**62 - 1  # So that the difference of two times fits an int64.
_RANGES = {
    "x": (0, MAX_PIXEL, f"a pixel, which is a whole number from 0 to {MAX_PIXEL:,}"),
    "y": (0, MAX_PIXEL, f"a pixel, which is a whole number from 0 to {MAX_PIXEL:,}"),
    "t": (-MAX_TIME, MAX_TIME, "a whole number of microseconds, below 2**62"),
    "p": (-1, 1, "a polarity, which is 0 or 1, or -1 or 1"),
}
_NAMES = {
    "x": re.compile(r"(?:(?:event|pixel|pos|addr)_?)?xs?(?:_?(?:pos|addr|coord|px))?|col|column"),
    "y": re.compile(r"(?:(?:event|pixel|pos|addr)_?)?ys?(?:_?(?:pos|addr|coord|px))?|row"),
    "t": re.compile(r"(?:event_?)?(?:t|ts|time|times|time_?stamps?)(?:_(?P<unit>.+)|(?P<short>[mnu]s))?"),
    "p": re.compile(r"(?:event_?)?(?:ps?|pols?|polarity|polarities|on)(?:_[-01_]+)?"),
}
_OPAQUE = np.dtype((np.void, EVENT_DTYPE.itemsize))  # NumPy copies this far faster than a structure.


def as_events(events: Any) -> np.ndarray:
    """Checks events, and returns them as an array of `EVENT_DTYPE`, in their own order.

    Example:

    >>> from_tonic = np.array([(3, 4, True, 250)], [("x", "i2"), ("y", "i2"), ("p", "?"), ("t", "i8")])
    >>> tf_spline.io.as_events(from_tonic).tolist()
    [(3, 4, 250, 1)]
    >>> tf_spline.io.as_events({"t": [250, 260], "x": [3, 5], "y": [4, 4], "p": [1, -1]}).tolist()
    [(3, 4, 250, 1), (5, 4, 260, 0)]

    Args:
        events: a structured array with the fields x, y, t and p in any order and of any number types, or
            one of its elements; a mapping or a data frame of those columns; or one or more rows
            `(x, y, t, p)`. Times are microseconds. Polarities are 0 and 1, or -1 and 1.

    Returns:
        The events `[N]`. A contiguous array that already has this form is not copied.

    Raises:
        ValueError: if a field is missing, or a value is fractional or out of range.
    """
    if not hasattr(events, "keys"):
        events = np.asarray(events)
        events = events.reshape(1) if events.ndim == 0 else events
    columns = _columns(events)
    for field, values in columns.items():
        _check(field, values)
    is_ready = isinstance(events, np.ndarray) and events.dtype == EVENT_DTYPE and events.flags.c_contiguous
    if is_ready and columns["p"].min(initial=0) == 0:
        return events
    return pack(columns["x"], columns["y"], columns["t"], columns["p"] > 0)


def pack(x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray) -> np.ndarray:
    """Joins columns into events, without checks."""
    events = np.empty(len(t), EVENT_DTYPE)
    events["x"], events["y"], events["t"], events["p"] = x, y, t, p
    return events


def concatenate(packets: Iterable[np.ndarray]) -> np.ndarray:
    parts = [packet.view(_OPAQUE) for packet in packets]
    return np.concatenate(parts or [np.empty(0, _OPAQUE)]).view(EVENT_DTYPE)


def match_name(field: str, name: Any) -> re.Match[str] | None:
    """Matches a column's name, such as `Time (s)` or `polarity`, if it is one of this field's."""
    return _NAMES[field].fullmatch("_".join(re.findall(r"[^\W_]+", str(name).lower())))


def find_fields(names: Iterable[Any]) -> dict[str, Any]:
    """Returns which of the names stands for each of x, y, t and p. The field's own letter comes first."""
    names = list(names)
    found = {}
    for field in FIELDS:
        matches = [name for name in names if str(name).lower() == field]
        matches = matches or [name for name in names if match_name(field, name)]
        if len(matches) != 1:
            problem = "several stand" if matches else "none stands"
            raise ValueError(f"events need the columns x, y, t and p, but {problem} for {field} in {names}")
        found[field] = matches[0]
    return found


def check_shapes(shapes: Sequence[tuple[int, ...]]) -> None:
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        raise ValueError(f"x, y, t and p must be vectors of one length, but have the shapes {list(shapes)}")


def _columns(events: Mapping | np.ndarray) -> dict[str, np.ndarray]:
    if isinstance(events, np.ndarray) and not events.dtype.names:
        if events.shape != (0,) and (events.ndim > 2 or events.shape[-1] != len(FIELDS)):
            raise ValueError(
                f"events must have the fields x, y, t and p, or be such rows [N, 4], not {list(events.shape)}"
            )
        return dict(zip(FIELDS, events.reshape(-1, len(FIELDS)).T, strict=True))
    names = set(events.dtype.names or ()) if isinstance(events, np.ndarray) else set(events.keys())
    fields = (
        dict(zip(FIELDS, FIELDS, strict=True))
        if names >= set(FIELDS)
        else find_fields(sorted(names, key=str))
    )
    columns = {field: np.atleast_1d(events[name]) for field, name in fields.items()}
    check_shapes([values.shape for values in columns.values()])
    return columns


def _check(field: str, values: np.ndarray) -> None:
    low, high, meaning = _RANGES[field]
    if values.dtype.kind not in "biuf":
        raise ValueError(f"{field} must hold numbers, not {values.dtype}")
    if len(values) == 0:
        return
    # A stream may push one event at a time, and NumPy's reductions take microseconds to start.
    extremes = values.tolist() if len(values) == 1 else [values.min().item(), values.max().item()]
    for extreme in extremes:
        if not low <= extreme <= high:
            raise ValueError(f"{field} holds {extreme}, but must be {meaning}")
    if field == "p" and extremes[0] == -1 and not values.all():
        raise ValueError(f"p holds both -1 and 0, but must be {meaning}")
    if values.dtype.kind == "f" and (is_fraction := values != np.rint(values)).any():
        raise ValueError(f"{field} holds {values[is_fraction][0]}, but must be {meaning}")
