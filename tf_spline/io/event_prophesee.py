"""Prophesee's DAT and RAW files, whose headers are lines of `% key value`.

A DAT header is followed by a byte each for the events' type and size. An event is then 32 bits of
microseconds and a 32-bit address, which holds x, y and the polarity from its low bits on.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from tf_spline.io.event_array import pack
from tf_spline.io.event_evt import evt2_packets, evt3_packets
from tf_spline.io.event_source import (
    Options,
    Recording,
    Unwrapper,
    check_order,
    header_lines,
    read_exactly,
    records,
)

_DAT_RECORD = np.dtype([("t", "<u4"), ("address", "<u4")])
_DAT_PIXEL_EVENTS = (0, 12)  # The types Event2d and EventCD.
_DAT_ADDRESS_BITS = {"1": (9, 8), "2": (14, 14)}  # Those of x and y, by version.
_ENCODINGS = {"2.0": evt2_packets, "evt2": evt2_packets, "3.0": evt3_packets, "evt3": evt3_packets}


def read_dat(file: BinaryIO, options: Options) -> Recording:
    header = _header(file, "DAT")
    kind, size = read_exactly(file, 2, "the events' type and size")
    if kind not in _DAT_PIXEL_EVENTS or size != _DAT_RECORD.itemsize:
        raise ValueError(f"it holds no pixel events, but records of type {kind} and {size} bytes")
    if (version := header.get("version", "2")) not in _DAT_ADDRESS_BITS:
        raise ValueError(f"it is in version {version} of DAT, and only 1 and 2 are read")
    return _recording(_dat_packets(file, *_DAT_ADDRESS_BITS[version]), header)


def read_raw(file: BinaryIO, options: Options) -> Recording:
    header = _header(file, "RAW")
    is_gen3 = re.search(r"_gen31?_", header.get("plugin_name", ""))  # Its early files name no encoding.
    encoding = header.get("format", "").partition(";")[0] or header.get("evt", "2.0" if is_gen3 else "")
    if encoding not in _ENCODINGS:
        raise ValueError(f"its header names {encoding or 'no encoding'}, and only EVT2 and EVT3 are read")
    return _recording(_ENCODINGS[encoding](file), header)


def _header(file: BinaryIO, name: str) -> dict[str, str]:
    lines = header_lines(file, b"% ", "end")
    if not lines:
        raise ValueError(f'it is no Prophesee {name} file, whose header starts with "% "')
    return {key: value.strip() for key, _, value in (line.partition(" ") for line in lines)}


def _recording(packets: Iterator[np.ndarray], header: dict[str, str]) -> Recording:
    settings = header | dict(re.findall(r";(\w+)=(\w+)", header.get("format", "")))
    geometry = header.get("geometry") or f"{settings.get('width')}x{settings.get('height')}"
    size = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", geometry)
    if not re.fullmatch(r"\d{1,18}", origin := header.get("t0", "0")):  # faery stores times from this on.
        raise ValueError(f"its header's t0 is no time, but {origin!r}")
    return Recording(_shifted(packets, int(origin)), size and (int(size[1]), int(size[2])))


def _shifted(packets: Iterator[np.ndarray], origin: int) -> Iterator[np.ndarray]:
    for packet in packets:
        if origin:
            packet["t"] += origin
        yield packet


def _dat_packets(file: BinaryIO, x_bits: int, y_bits: int) -> Iterator[np.ndarray]:
    unwrap = Unwrapper(32)
    for block in records(file, _DAT_RECORD):
        address, t = block["address"].copy(), unwrap(block["t"])
        check_order(t, "DAT file")
        if (p := address >> x_bits + y_bits).max() > 1:
            raise ValueError(f"it is damaged: an event has the polarity {p.max()}")
        yield pack(address & (1 << x_bits) - 1, address >> x_bits & (1 << y_bits) - 1, t, p)
