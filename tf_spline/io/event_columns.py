"""Events from tables, whose column order and time unit may have to be inferred from the first block."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from tf_spline.io.event_array import FIELDS, MAX_TIME, as_events, find_fields, match_name
from tf_spline.io.event_source import Options

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_UNIT_PREFIXES = {"": "s", "m": "ms", "milli": "ms", "u": "us", "micro": "us", "n": "ns", "nano": "ns"}
_UNIT_PREFIXES |= {"\N{MICRO SIGN}": "us", "\N{GREEK SMALL LETTER MU}": "us"}
_UNIT_NAMES = {
    prefix + word: unit for prefix, unit in _UNIT_PREFIXES.items() for word in ("s", "sec", "secs", "seconds")
}
_ASK_FOR_UNIT = 'pass time_unit="s", "ms", "us" or "ns"'
_ASK_FOR_ORDER = 'pass their order, as in columns="txyp", with "_" for a column to skip'
_USUAL_ORDERS = ("txyp", "xytp", "xypt")
_OTHER_ORDERS = ("tpxy", "ptxy", "pxyt")
_MAX_SENSOR = 4096  # A column with larger numbers is not taken for a pixel.
_EPOCH_NANOSECONDS = 10**17  # As microseconds, this would be 3,000 years.
_BURST = 10_000  # So many events may fill a block before a fast camera's first millisecond ends.
_MIN_EVIDENCE = 16  # Fewer distinct times may be round numbers by chance.


def table_packets(
    blocks: Iterable[Sequence[np.ndarray]], names: Sequence[Any] | None, options: Options
) -> Iterator[np.ndarray]:
    """Yields the events of each block of columns. `names` is the table's header, if it has one."""
    positions: list[int] = []
    unit = options.time_unit
    for block in blocks:
        if len(block[0]) == 0:
            continue
        if not positions:
            positions = _positions(block, names, options.columns)
            time = positions[FIELDS.index("t")]
            unit = unit or (stated_unit(names[time]) if names else None) or infer_unit(block[time])
        x, y, t, p = (block[position] for position in positions)
        yield as_events({"x": x, "y": y, "t": microseconds(t, unit), "p": p})


def stated_unit(name: Any) -> str | None:
    """Returns the unit in a name such as `t [s]` or `timestamp_us`."""
    match = match_name("t", name)
    word = match and (match["unit"] or match["short"])
    if word and word.removeprefix("in_") not in _UNIT_NAMES:
        raise ValueError(f"the unit of the column {name!r} is unknown: {_ASK_FOR_UNIT}")
    return _UNIT_NAMES[word.removeprefix("in_")] if word else None


def infer_unit(t: np.ndarray) -> str | None:
    """Fractions are seconds. `None` stands for microseconds that are taken as such because they are whole."""
    if t.dtype.kind not in "iuf" or not np.isfinite(t).all():
        return None
    if _is_whole(t):
        return "ns" if t.min() > _EPOCH_NANOSECONDS else None
    distinct = np.unique(t).astype(np.float64)
    rounding = 2000 * np.finfo(t.dtype).eps * np.abs(distinct)
    has_three_decimals = np.all(np.abs(1000 * distinct - np.rint(1000 * distinct)) <= rounding)
    is_slow = distinct[-1] - distinct[0] > len(distinct) / 2
    fits_milliseconds = has_three_decimals and (distinct[-1] > 1 or len(t) > _BURST)
    if len(distinct) >= _MIN_EVIDENCE and (fits_milliseconds or is_slow):
        raise ValueError(f"times such as {t[-1]} may be seconds or a smaller unit: {_ASK_FOR_UNIT}")
    return "s"


def microseconds(t: np.ndarray, unit: str | None) -> np.ndarray:
    """Converts times, rounding to the nearest microsecond. `as_events` refuses what is no number."""
    if t.dtype.kind not in "iuf":
        return t
    if unit is None:
        if np.isfinite(t).all() and not _is_whole(t):
            raise ValueError(f"its first times are whole numbers, but later ones are not: {_ASK_FOR_UNIT}")
        return t
    factor = NANOSECONDS[unit] / 1000
    if t.dtype.kind == "f" or max(-t.min().item(), t.max().item()) * factor > MAX_TIME:
        with np.errstate(over="ignore"):
            return np.rint(t.astype(np.float64) * factor)
    t = t.astype(np.int64)
    return t // 1000 + (t % 1000 >= 500) if unit == "ns" else t * int(factor)


def _positions(block: Sequence[np.ndarray], names: Sequence[Any] | None, order: str | None) -> list[int]:
    """Returns the numbers of the columns x, y, t and p."""
    if order is None and names is not None:
        try:
            return [list(names).index(name) for name in find_fields(names).values()]
        except ValueError as error:
            raise ValueError(f"{error}: {_ASK_FOR_ORDER}") from None
    order = order or _infer_order(block)
    if len(order) != len(block):
        raise ValueError(f"it has {len(block)} columns, but columns={order!r} names {len(order)}")
    return [order.index(field) for field in FIELDS]


def _infer_order(block: Sequence[np.ndarray]) -> str:
    """Returns the one order, with x before y, in which the values make sense."""
    if len(block) != len(FIELDS):
        raise ValueError(
            f"it has {len(block)} columns and no header that names x, y, t and p: {_ASK_FOR_ORDER}"
        )
    roles = [_possible_fields(column) for column in block]
    for orders in (_USUAL_ORDERS, _OTHER_ORDERS):
        fitting = [order for order in orders if all(field in roles[at] for at, field in enumerate(order))]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise ValueError(
                f"its columns have no names, and may be {' or '.join(fitting)}: {_ASK_FOR_ORDER}"
            )
    raise ValueError(
        f"its columns have no names, and are not two pixels, a rising time and a polarity: {_ASK_FOR_ORDER}"
    )


def _possible_fields(column: np.ndarray) -> str:
    if column.dtype.kind not in "biuf":
        return ""
    column = column.astype(np.float64)
    is_whole, low, high = _is_whole(column), column.min(), column.max()
    is_polarity = is_whole and low >= -1 and high <= 1
    is_pixel = is_whole and low >= 0 and high < _MAX_SENSOR
    # A camera's times may step back a little, but far less in all than they advance.
    steps = np.diff(column)
    is_time = -steps[steps < 0].sum() <= steps[steps > 0].sum() / 2
    return "p" * bool(is_polarity) + "xy" * bool(is_pixel) + "t" * bool(is_time)


def _is_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool(np.all(values == np.rint(values)))
