"""Recordings of event cameras in any supported format, whole or in windows."""

import numbers
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from tf_spline.io import bounded, event_windows
from tf_spline.io.event_aedat import AEDAT_MAGIC, read_aedat
from tf_spline.io.event_array import FIELDS, MAX_TIME, concatenate
from tf_spline.io.event_columns import NANOSECONDS
from tf_spline.io.event_hdf5 import read_hdf5
from tf_spline.io.event_nmnist import read_nmnist
from tf_spline.io.event_numpy import read_npy, read_npz
from tf_spline.io.event_prophesee import read_dat, read_raw
from tf_spline.io.event_source import Options, Recording
from tf_spline.io.event_text import read_text

_READERS: dict[str, Callable[[BinaryIO, Options], Recording]] = {
    ".bin": read_nmnist,
    ".dat": read_dat,
    ".raw": read_raw,
    **dict.fromkeys((".aedat", ".aedat4"), read_aedat),
    **dict.fromkeys((".h5", ".hdf5"), read_hdf5),
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".txt", ".csv", ".tsv"), read_text),
}
EVENT_SUFFIXES = tuple(_READERS)
"""The suffixes of the files that `read_events` reads, in lower case."""


def read_events(
    path: str | os.PathLike,
    *,
    start: int | None = None,
    stop: int | None = None,
    columns: str | None = None,
    time_unit: str | None = None,
    stream: int | str | None = None,
) -> np.ndarray:
    """Reads an event camera's recording.

    It reads the `.bin` files of N-MNIST and N-Caltech101, Prophesee's DAT and RAW, AEDAT, HDF5, NumPy's
    files and text. AEDAT 4 and HDF5 with Blosc need the `events` extra.

    Example:

    >>> path = Path(tempfile.mkdtemp()) / "digit.bin"
    >>> _ = path.write_bytes(bytes([7, 15, 0x80, 2, 142, 19, 18, 0, 11, 183]))
    >>> events = tf_spline.io.read_events(path)
    >>> events.dtype.names, events.tolist()
    (('x', 'y', 't', 'p'), [(7, 15, 654, 1), (19, 18, 2999, 0)])

    Args:
        path: the file. Its suffix, in either letter case, tells the format.
        start: the earliest time to read, in microseconds on the file's own clock.
        stop: the time at which to stop, which is excluded.
        columns: the order of a table's columns, such as `"txyp"`, with `_` for one to skip. By default it
            comes from the header, or else from the values. For text, NumPy and HDF5 files.
        time_unit: the unit of a table's times: `"s"`, `"ms"`, `"us"` or `"ns"`. By default it comes from
            the header, or else whole numbers are microseconds and fractions are seconds. For the same files.
        stream: the camera, if the file has several: an AEDAT stream's number, or an HDF5 group's path.

    Returns:
        The events `[N]` in the file's order, as `EVENT_DTYPE`: the pixel `x` and `y`, the time `t` as int64
        microseconds, and the polarity `p` as 0 or 1.

    Raises:
        ValueError: naming the file, if it is truncated, damaged, ambiguous or in another format.
    """
    return concatenate(
        iter_events(path, start=start, stop=stop, columns=columns, time_unit=time_unit, stream=stream)
    )


def iter_events(
    path: str | os.PathLike,
    *,
    duration: int | None = None,
    count: int | None = None,
    start: int | None = None,
    stop: int | None = None,
    columns: str | None = None,
    time_unit: str | None = None,
    stream: int | str | None = None,
) -> Iterator[np.ndarray]:
    """Reads a recording window by window, in memory that does not grow with its length.

    Without `duration` or `count`, the packets come as they are decoded. The other arguments are those of
    `read_events`.

    Example:

    >>> path = Path(tempfile.mkdtemp()) / "events.npy"
    >>> np.save(path, tf_spline.io.as_events([(1, 1, 100, 0), (2, 1, 900, 1), (3, 1, 2500, 1)]))
    >>> [window["t"].tolist() for window in tf_spline.io.iter_events(path, duration=1000)]
    [[100, 900], [], [2500]]

    Args:
        duration: the length of a window in microseconds. The windows run from `start`, or else from the
            first event, to the last event. Those without events are empty arrays.
        count: the number of events in each window but the last.
    """
    if duration is not None and count is not None:
        raise ValueError("Pass either duration or count, not both.")
    if columns is not None and sorted(columns.replace("_", "")) != sorted(FIELDS):
        raise ValueError(f'columns must have each of x, y, t and p once, as in "txyp", but is {columns!r}.')
    if time_unit is not None and time_unit not in NANOSECONDS:
        raise ValueError(f"time_unit must be one of {', '.join(NANOSECONDS)}, but is {time_unit!r}.")
    options = Options(_whole("start", start, -MAX_TIME), columns, time_unit, _stream_name(stream))
    return _windows(
        Path(path),
        options,
        _whole("stop", stop, -MAX_TIME),
        _whole("duration", duration, 1),
        _whole("count", count, 1),
    )


def sensor_size(path: str | os.PathLike, *, stream: int | str | None = None) -> tuple[int, int] | None:
    """Returns the sensor's `(width, height)` if the file states it or names its camera, and else `None`."""
    with _open(Path(path), Options(stream=_stream_name(stream))) as recording:
        return recording.sensor_size


def is_event_file(path: str | os.PathLike) -> bool:
    """Returns whether a name has one of `EVENT_SUFFIXES` and is not hidden, for choosing among files.

    Example:

    >>> [tf_spline.io.is_event_file(name) for name in ("00001.BIN", "._00001.bin", "cat.png")]
    [True, False, False]
    """
    return Path(path).suffix.lower() in _READERS and not Path(path).name.startswith(".")


def _stream_name(stream: int | str | None) -> str | None:
    return None if stream is None else str(stream).strip("/")


def _whole(name: str, value: float | None, low: int) -> int | None:
    if value is not None and not (
        isinstance(value, numbers.Real) and low <= value <= MAX_TIME and value % 1 == 0
    ):
        raise ValueError(f"{name} must be a {'positive ' * (low > 0)}whole number, but is {value!r}.")
    return None if value is None else int(value)


@contextmanager
def _open(path: Path, options: Options) -> Iterator[Recording]:
    with path.open("rb") as file, bounded.errors_naming(path):
        if path.suffix.lower() not in _READERS:
            raise ValueError(f"an event file's name must end in one of {', '.join(EVENT_SUFFIXES)}")
        if not file.peek(1):
            raise ValueError("the file is empty")
        is_aedat = file.peek().startswith(AEDAT_MAGIC)  # jAER's early files end in .dat.
        yield (read_aedat if is_aedat else _READERS[path.suffix.lower()])(file, options)


def _windows(
    path: Path, options: Options, stop: int | None, duration: int | None, count: int | None
) -> Iterator[np.ndarray]:
    with _open(path, options) as recording:
        packets = event_windows.between(_on_sensor(recording), options.start, stop)
        if duration:
            packets = event_windows.by_duration(packets, duration, options.start)
        yield from event_windows.by_count(packets, count) if count else packets


def _on_sensor(recording: Recording) -> Iterator[np.ndarray]:
    for packet in recording.packets:
        if recording.sensor_size and len(packet):
            width, height = recording.sensor_size
            if packet["x"].max() >= width or packet["y"].max() >= height:
                x, y, *_ = packet[(packet["x"] >= width) | (packet["y"] >= height)][0]
                raise ValueError(f"it has an event at x={x}, y={y}, outside its {width} x {height} sensor")
        yield packet
