"""Prophesee's EVT 2.0 and EVT 3.0 encodings: little-endian words whose top four bits are their type.

Some words set a state, such as the time's high bits, that holds for the later ones. A block is decoded at
once: a prefix sum over a state's words gives each event the number of the last one before it. Events that
precede their state's first word, as at the start of a recording, cannot be placed and are dropped.
"""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from tf_spline.io.event_array import pack
from tf_spline.io.event_source import Unwrapper, records

_ADDR_Y, _ADDR_X, _VECT_BASE_X, _VECT_12, _VECT_8, _TIME_LOW, _TIME_HIGH = 0, 2, 3, 4, 5, 6, 8
_CD_ON = 1  # EVT2's events are of the types 0 and 1, which are their polarities.
_IGNORED = (0xA, 0xE, 0xF)  # External triggers, monitoring, and their continuations.
_EVT2_TYPES = (0, _CD_ON, _TIME_HIGH, *_IGNORED)
_EVT3_TYPES = (_ADDR_Y, _ADDR_X, _VECT_BASE_X, _VECT_12, _VECT_8, _TIME_LOW, 7, _TIME_HIGH, *_IGNORED)
_COORDINATE_BITS = 11
_COORDINATE = (1 << _COORDINATE_BITS) - 1
_UNSET = -(1 << 40)  # It stays negative through all the arithmetic on a state.


class _State:
    """A value that holds from the word that sets it until the next such word, across blocks."""

    def __init__(self, value: int = _UNSET) -> None:
        self.value = value

    def at(self, positions: np.ndarray, is_setter: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Returns the state at the words `positions`. `values` has an entry for each setter."""
        history = np.concatenate([[self.value], values], dtype=np.int64)
        self.value = int(history[-1])
        return history.take(np.cumsum(is_setter, dtype=np.int32).take(positions))


def evt2_packets(file: BinaryIO) -> Iterator[np.ndarray]:
    """An event has 6 bits of time, then 11 each of x and y. TIME_HIGH has the time's upper 28 bits."""
    unwrap, time_high = Unwrapper(28), _State()
    for types, payload in _blocks(file, np.dtype("<u4"), _EVT2_TYPES, "EVT2"):
        positions, is_high = np.flatnonzero(types <= _CD_ON), types == _TIME_HIGH
        high = time_high.at(positions, is_high, unwrap(payload.compress(is_high)))
        word = payload.take(positions)
        x, y = word >> _COORDINATE_BITS & _COORDINATE, word & _COORDINATE
        yield _placed(x, y, high << 6 | word >> 2 * _COORDINATE_BITS, types.take(positions))


def evt3_packets(file: BinaryIO) -> Iterator[np.ndarray]:
    """ADDR_X is one event, and VECT_12 and VECT_8 are bit masks of events. The other words set states."""
    clock, row, vectors = _Evt3Clock(), _State(), _Evt3Vectors()
    for types, payload in _blocks(file, np.dtype("<u2"), _EVT3_TYPES, "EVT3"):
        is_vector, is_row = (types == _VECT_12) | (types == _VECT_8), types == _ADDR_Y
        positions = np.flatnonzero(is_vector | (types == _ADDR_X))
        word = payload.take(positions)
        x, p, masks = (word & _COORDINATE).astype(np.int64), word >> _COORDINATE_BITS, np.ones_like(word)
        among = np.flatnonzero(is_vector.take(positions))
        x[among], p[among], masks[among] = vectors.decode(types, payload)
        y = row.at(positions, is_row, payload.compress(is_row) & _COORDINATE)
        t = clock.at(positions, types, payload)

        bits = np.flatnonzero(np.unpackbits(masks.view(np.uint8), bitorder="little").view(bool))
        source, offset = bits >> 4, bits & 15  # A mask has 16 bits.
        yield _placed(x.take(source) + offset, y.take(source), t.take(source), p.take(source))


class _Evt3Vectors:
    """VECT_BASE_X sets an x and a polarity, and each vector then moves that x on by its width."""

    def __init__(self) -> None:
        self._origin, self._polarity = _State(), _State(0)

    def decode(self, types: np.ndarray, payload: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each vector's first x, its polarity and its mask."""
        relevant = np.flatnonzero((types >= _VECT_BASE_X) & (types <= _VECT_8))
        types, payload = types.take(relevant), payload.take(relevant)
        widths = 12 * (types == _VECT_12) + 8 * (types == _VECT_8)
        moved = np.cumsum(widths) - widths
        positions, is_base = np.flatnonzero(widths), widths == 0
        bases = payload.compress(is_base)
        origins = self._origin.at(positions, is_base, (bases & _COORDINATE) - moved.compress(is_base))
        self._origin.value += int(widths.sum())
        polarities = self._polarity.at(positions, is_base, bases >> _COORDINATE_BITS)
        return origins + moved[positions], polarities, (payload & (1 << widths) - 1)[positions]


class _Evt3Clock:
    """TIME_HIGH and TIME_LOW hold 12 bits of the time each. A change of the high bits clears the low ones."""

    def __init__(self) -> None:
        self._high, self._low, self._time = _State(), _State(0), _State()
        self._unwrap_high, self._unwrap_low = Unwrapper(12), Unwrapper(12, max_drop=0)
        self._high_words = 0

    def at(self, positions: np.ndarray, types: np.ndarray, payload: np.ndarray) -> np.ndarray:
        is_time = (types == _TIME_HIGH) | (types == _TIME_LOW)
        values, is_high = payload.compress(is_time).astype(np.int64), types.compress(is_time) == _TIME_HIGH
        self._high_words += int(np.count_nonzero(is_high))
        if self._high_words == 1:  # expelliarmus writes only one, and lets TIME_LOW wrap around.
            values[~is_high] = self._unwrap_low(values[~is_high])
        every, before = np.arange(len(values)), self._high.value
        high = self._high.at(every, is_high, self._unwrap_high(values[is_high]))
        sets_low = ~is_high | (np.diff(high, prepend=before) != 0)
        low = self._low.at(every, sets_low, np.where(is_high, 0, values)[sets_low])
        return self._time.at(positions, is_time, (high << 12) + low)


def _blocks(
    file: BinaryIO, word: np.dtype, known: tuple[int, ...], name: str
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields the types and the payloads of the words."""
    payload_bits, is_known = 8 * word.itemsize - 4, np.isin(np.arange(16), known)
    for number, words in enumerate(records(file, word)):
        types = (words >> payload_bits).astype(np.uint8)
        if not (is_valid := is_known.take(types)).all():
            raise ValueError(f"it is damaged or not {name}: a word has the type {types[is_valid.argmin()]}")
        if number == 0 and _TIME_HIGH not in types:
            raise ValueError(f"it is damaged or not {name}: its first {len(words):,} words set no time")
        yield types, words & (1 << payload_bits) - 1


def _placed(x: np.ndarray, y: np.ndarray, t: np.ndarray, p: np.ndarray) -> np.ndarray:
    events = pack(x, y, t, p)
    if x.max(initial=0) > _COORDINATE:
        raise ValueError(f"it is damaged: a vector of events reaches x={x.max()}")
    if len(t) and min(x.min(), y[0], t[0]) < 0:
        return events.compress((x >= 0) & (y >= 0) & (t >= 0))
    return events
