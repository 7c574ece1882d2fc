"""The `.bin` files of N-MNIST and N-Caltech101.

There is no header. An event is five bytes: x, y, then one bit of polarity and 23 bits of microseconds, high
bits first. A record whose y is 240 is an overflow marker, which adds 2**13 to all later times.
"""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from tf_spline.io.event_array import pack
from tf_spline.io.event_source import Options, Recording, Unwrapper, check_order, records

_RECORD = np.dtype({"names": ["x", "y", "word"], "formats": ["u1", "u1", ">u4"], "offsets": [0, 1, 1]})
_TIME_BITS = 23
_MARKER_Y, _MARKER_TIME = 240, 1 << 13


def read_nmnist(file: BinaryIO, options: Options) -> Recording:
    return Recording(_packets(file))


def _packets(file: BinaryIO) -> Iterator[np.ndarray]:
    unwrap, markers = Unwrapper(_TIME_BITS), 0
    for block in records(file, _RECORD):
        if (y := block["y"].max()) > _MARKER_Y:
            raise ValueError(f"it is damaged or no N-MNIST or N-Caltech101 recording: it has a y of {y}")
        x, word = block["x"], block["word"].astype(np.uint32)
        if y == _MARKER_Y:
            is_event = block["y"] != _MARKER_Y
            counts = markers + np.cumsum(~is_event)
            x, word, offset, markers = x[is_event], word[is_event], counts[is_event], int(counts[-1])
        else:
            offset = np.asarray(markers)
        t = unwrap(word & (1 << _TIME_BITS) - 1) + offset * _MARKER_TIME
        check_order(t, "N-MNIST or N-Caltech101 recording")
        yield pack(x, word >> 24, t, word >> _TIME_BITS & 1)
