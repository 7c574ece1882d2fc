"""iniVation's AEDAT 1, 2 and 3, whose headers are lines that start with `#`. Pixels are returned as stored.

Versions 1 and 2 are big-endian pairs of an address, whose layout depends on the chip, and 32 bits of
microseconds. Version 3 is little-endian packets, each with a header and events of one type.
"""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from tf_spline.io.event_aedat4 import read_aedat4
from tf_spline.io.event_array import pack
from tf_spline.io.event_source import (
    BLOCK,
    Options,
    Recording,
    Unwrapper,
    check_order,
    choose_stream,
    header_lines,
    read_exactly,
    records,
)

AEDAT_MAGIC = b"#!AER-DAT"
_SENSORS = {"128": (128, 128), "240": (240, 180), "346": (346, 260), "640": (640, 480)}
_DVS128 = re.compile(r"(?:dvs|tmpdiff)_?128")
_DAVIS = re.compile(r"davi|sbret|dvs(?:240|346|640)")
_DVS128_EXTERNAL = 1 << 15
_DAVIS_NOT_POLARITY = 1 << 31 | 1 << 10  # A frame's or the IMU's sample, or an external event.

# The type, source, size, time offset and time overflow of the events; their capacity, count and valid count.
_PACKET_HEADER = struct.Struct("<hhiiiiii")
_POLARITY_TYPE, _POLARITY_EVENT = 1, np.dtype([("address", "<u4"), ("t", "<i4")])


def read_aedat(file: BinaryIO, options: Options) -> Recording:
    first_line = file.readline(len(AEDAT_MAGIC) + len(b"4.0\r\n"))
    if not first_line.startswith(AEDAT_MAGIC) or not first_line.endswith(b"\n"):
        raise ValueError(f"it is truncated or no AEDAT file, whose first line is {AEDAT_MAGIC.decode()}x.y")
    version = first_line.removeprefix(AEDAT_MAGIC).decode(errors="replace").strip()
    if version == "4.0":
        return read_aedat4(file, options)
    if version in ("3.0", "3.1"):
        return _read_packets(file, version, options)
    if version in ("1.0", "2.0"):
        return _read_pairs(file, np.dtype([("address", ">u2" if version == "1.0" else ">u4"), ("t", ">u4")]))
    raise ValueError(f"it is in version {version} of AEDAT, and only 1.0, 2.0, 3.0, 3.1 and 4.0 are read")


def _sensor(camera: str) -> tuple[int, int] | None:
    model = re.search(r"(?:davis?|dvs|tmpdiff)_?(\d+)", camera)
    return model and _SENSORS.get(model[1])


def _read_pairs(file: BinaryIO, record: np.dtype) -> Recording:
    header = header_lines(file, b"#", "end of ascii header")
    chips = [
        line.removeprefix("aechip:").rpartition(".")[2].strip()
        for line in header
        if line.startswith("aechip:")
    ]
    chip = chips[0] if chips else ""
    if chip and not _DVS128.search(chip) and not _DAVIS.search(chip):
        raise ValueError(f"its chip is {chip}, and only the addresses of DVS128 and DAVIS are read")
    return Recording(_pair_packets(file, record, bool(_DAVIS.search(chip)) if chip else None), _sensor(chip))


def _pair_packets(file: BinaryIO, record: np.dtype, is_davis: bool | None) -> Iterator[np.ndarray]:
    unwrap = Unwrapper(32)
    for block in records(file, record):
        address = block["address"].astype(np.uint32)
        is_wide = bool(address.max() >> 16)
        is_davis = is_wide if is_davis is None else is_davis
        if is_wide and not is_davis:
            raise ValueError(f"it is damaged: {address.max():#x} is no address of a DVS128")
        is_polarity = address & (_DAVIS_NOT_POLARITY if is_davis else _DVS128_EXTERNAL) == 0
        address, t = address.compress(is_polarity), unwrap(block["t"].compress(is_polarity))
        check_order(t, "AEDAT file")
        if is_davis:
            yield pack(address >> 12 & 0x3FF, address >> 22, t, address >> 11 & 1)
        else:
            yield pack(address >> 1 & 0x7F, address >> 8, t, address & 1)


def _read_packets(file: BinaryIO, version: str, options: Options) -> Recording:
    header = header_lines(file, b"#", "!end-header")
    if version == "3.1" and "!end-header" not in header:
        raise ValueError("it is truncated or damaged: its header has no line #!END-HEADER")
    text = "\n".join(header)
    if (encoding := re.search(r"^format: *(.*)", text, re.MULTILINE)) and encoding[1] != "raw":
        raise ValueError(f"its packets are compressed as {encoding[1]}, and only RAW is read")
    cameras = dict(re.findall(r"^source (\d+): *(.*)", text, re.MULTILINE))
    source = choose_stream(cameras, options.stream) if len(cameras) > 1 else None
    camera = cameras[source] if source else "".join(cameras.values())
    return Recording(_polarity_packets(file, int(source) if source else None), _sensor(camera))


def _polarity_packets(file: BinaryIO, wanted: int | None) -> Iterator[np.ndarray]:
    """Joins the file's packets, which may hold only a few events each, before decoding them."""
    pending, pending_overflow = bytearray(), 0
    for overflow, content in _polarity_contents(file, wanted):
        if overflow != pending_overflow or len(pending) >= BLOCK * _POLARITY_EVENT.itemsize:
            yield _decode_polarity(pending, pending_overflow)
            pending, pending_overflow = bytearray(), overflow
        pending += content
    yield _decode_polarity(pending, pending_overflow)


def _polarity_contents(file: BinaryIO, wanted: int | None) -> Iterator[tuple[int, bytes]]:
    position, end = file.tell(), file.seek(0, 2)
    while file.seek(position) < end:
        header = read_exactly(file, _PACKET_HEADER.size, "a packet's header")
        kind, source, size, _, overflow, capacity, number, valid = _PACKET_HEADER.unpack(header)
        has_size = size == _POLARITY_EVENT.itemsize if kind == _POLARITY_TYPE else size > 0
        if min(kind, overflow) < 0 or not has_size or not 0 <= valid <= number <= capacity:
            raise ValueError(f"it is damaged: the bytes at {position:,} are no packet header")
        if (position := file.tell() + capacity * size) > end:
            raise ValueError(f"it is truncated: a packet ends at byte {position:,}, and it has {end:,}")
        if kind == _POLARITY_TYPE and wanted in (None, source):
            for first in range(0, number, BLOCK):
                yield overflow, file.read(min(BLOCK, number - first) * size)


def _decode_polarity(content: bytearray, overflow: int) -> np.ndarray:
    """From its low bit on, an address has a valid mark, the polarity, and 15 bits each of y and x."""
    block = np.frombuffer(content, _POLARITY_EVENT)
    is_valid = block["address"] & 1 == 1
    address, t = block["address"].compress(is_valid), block["t"].compress(is_valid).astype(np.int64)
    check_order(t, "AEDAT file")
    return pack(address >> 17, address >> 2 & 0x7FFF, t + (overflow << 31), address >> 1 & 1)
