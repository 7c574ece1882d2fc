"""AEDAT 4 through the `aedat` package, which trusts declared sizes, so those are checked first.

The version line is followed by a FlatBuffers header with its size before it, then by packets, each with its
stream's number and its size before it, and last by an index.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from tf_spline.extras import needs_extra
from tf_spline.io.event_array import as_events
from tf_spline.io.event_source import Options, Recording, choose_stream, read_exactly

_MAX_HEADER_BYTES = 1 << 24
_PACKET_HEADER = struct.Struct("<II")
_COMPRESSION_SLOT, _INDEX_SLOT, _DESCRIPTION_SLOT = 4, 6, 8  # The fields' offsets in the header's vtable.
_NO_INDEX = -1  # The recording was not closed.


def read_aedat4(file: BinaryIO, options: Options) -> Recording:
    """The version line has been read."""
    with needs_extra("events"):
        import aedat

    index = _index_position(file)
    with _decoder_errors():
        decoder = aedat.Decoder(file.name)
    streams = {str(key): value for key, value in decoder.id_to_stream().items() if value["type"] == "events"}
    stream = choose_stream(streams, options.stream)
    size = streams[stream]["width"], streams[stream]["height"]
    return Recording(_packets(file, index, decoder, int(stream)), size if all(size) else None)


def _index_position(file: BinaryIO) -> int:
    """Checks the header, and returns the position at which the packets end."""
    from flatbuffers import number_types, table

    size = int.from_bytes(read_exactly(file, 4, "its header's size"), "little")
    if size > _MAX_HEADER_BYTES:
        raise ValueError(f"it is damaged: it declares a header of {size:,} bytes")
    content = read_exactly(file, size, "its header")
    try:
        header = table.Table(content, int.from_bytes(content[:4], "little"))
        header.GetSlot(_COMPRESSION_SLOT, 0, number_types.Int32Flags)
        description = header.Offset(_DESCRIPTION_SLOT)
        if len(header.String(header.Pos + description).decode().encode()) != header.VectorLen(description):
            raise ValueError("its description is cut off")
        return header.GetSlot(_INDEX_SLOT, _NO_INDEX, number_types.Int64Flags)
    except (struct.error, TypeError, ValueError) as error:
        raise ValueError(f"its header is damaged: {error}") from None


def _packets(file: BinaryIO, index: int, decoder: Any, stream: int) -> Iterator[np.ndarray]:
    _check_packet_sizes(file, index)
    with _decoder_errors():
        for packet in decoder:
            if packet["stream_id"] == stream:
                yield as_events(packet["events"])


def _check_packet_sizes(file: BinaryIO, index: int) -> None:
    position, size = file.tell(), file.seek(0, 2)
    end = size if index == _NO_INDEX else index
    if end > size:
        raise ValueError(f"it is truncated: its packets end at byte {end:,}, and it has {size:,}")
    while position + _PACKET_HEADER.size <= end:
        file.seek(position)
        position += _PACKET_HEADER.size + _PACKET_HEADER.unpack(file.read(_PACKET_HEADER.size))[1]
    if position != end:
        raise ValueError(f"it is truncated or damaged: its packets end at byte {position:,}, not at {end:,}")


@contextmanager
def _decoder_errors() -> Iterator[None]:
    try:
        yield
    except BaseException as error:  # A panic in Rust is no `Exception`, and its class cannot be imported.
        if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
            raise ValueError(f"it cannot be decoded: {error}") from None
        raise
