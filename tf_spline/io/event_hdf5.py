"""Events in HDF5: a group of the datasets x, y, t and p, as DSEC has it, or one dataset named `events`."""

import bisect
import math
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO

import h5py
import numpy as np

from tf_spline import storage
from tf_spline.extras import needs_extra
from tf_spline.io.event_array import FIELDS, MAX_TIME, check_shapes, find_fields, match_name
from tf_spline.io.event_columns import table_packets
from tf_spline.io.event_numpy import table_shape
from tf_spline.io.event_source import BLOCK, Options, Recording, choose_stream

_MAX_CHUNK_BYTES = 1 << 30


def read_hdf5(file: BinaryIO, options: Options) -> Recording:
    with _open(file) as root:
        streams = _streams(root)
        stream = choose_stream(streams, options.stream)
        width, height = (_scalar(root, stream, name) for name in ("width", "height"))
    size = (width, height) if width and height else None
    return Recording(_packets(file, stream, streams[stream], options), size)


@contextmanager
def _open(file: BinaryIO) -> Iterator[h5py.File]:
    try:
        with h5py.File(file.name, "r", locking=False) as root:
            yield root
    except (OSError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"it is truncated, damaged or no HDF5 file: {error}") from None


def _streams(root: h5py.File) -> dict[str, list[str]]:
    """Returns the paths of the datasets of each group that holds events. Links are not followed."""
    groups: dict[str, list[str]] = defaultdict(list)

    def visit(path: str, item: h5py.HLObject) -> None:
        if isinstance(item, h5py.Dataset):
            group, name = posixpath.split(path)
            groups[group].append(name)

    root.visititems(visit)
    streams = {}
    for group, names in groups.items():
        if all(any(match_name(field, name) for name in names) for field in FIELDS):
            streams[group] = [posixpath.join(group, name) for name in find_fields(names).values()]
        elif "events" in names:
            streams[group] = [posixpath.join(group, "events")]
    if not streams:
        raise ValueError("it has neither a group of the datasets x, y, t and p nor a dataset named events")
    return streams


def _scalar(root: h5py.File, group: str, name: str) -> int | None:
    """Returns a whole number that is an attribute or a dataset of the group, or else of the root."""
    for holder in (root["/" + group], root):
        if name in holder.attrs:
            value = np.asarray(holder.attrs[name])
        elif isinstance(holder.get(name, getlink=True), h5py.HardLink):
            dataset = holder[name]
            value = np.asarray(_checked(dataset)[()] if getattr(dataset, "size", 0) == 1 else [])
        else:
            continue
        if value.size != 1 or value.dtype.kind not in "iuf" or not abs(value.item()) <= MAX_TIME or value % 1:
            raise ValueError(f"its {name} is not one whole number")
        return int(value.item())
    return None


def _checked(dataset: h5py.Dataset) -> h5py.Dataset:
    """Refuses a dataset that declares more than the file holds, and loads the filters that it needs."""
    if dataset.is_virtual or dataset.external:
        raise ValueError(f"the data of {dataset.name} are in other files, which are not read")
    if dataset.shape is None or dataset.dtype.hasobject:
        raise ValueError(f"{dataset.name} holds no array of numbers")
    storage.check_expansion(dataset.nbytes, dataset.file.id.get_filesize())
    if dataset.chunks:
        if math.prod(dataset.chunks) * dataset.dtype.itemsize > _MAX_CHUNK_BYTES:
            raise ValueError(f"{dataset.name} has chunks of more than {_MAX_CHUNK_BYTES:,} bytes")
        needed = math.prod(
            -(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True)
        )
        is_written = dataset.id.get_num_chunks() >= needed
    else:
        is_written = dataset.id.get_storage_size() >= dataset.nbytes
    if not is_written:
        raise ValueError(
            f"it is incomplete: {dataset.name} declares {dataset.shape}, but not all was written"
        )
    _load_filters(dataset)
    return dataset


def _load_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            with needs_extra("events"):
                import hdf5plugin  # noqa: F401  Importing it registers its filters.
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"it needs the HDF5 filter {code} ({name.decode(errors='replace')}), which is not installed"
            )


def _packets(file: BinaryIO, group: str, paths: list[str], options: Options) -> Iterator[np.ndarray]:
    with _open(file) as root:
        datasets = [_checked(root[path]) for path in paths]
        offset = _scalar(root, group, "t_offset") or 0
        if len(datasets) == 1:
            blocks, names = _table_blocks(datasets[0]), datasets[0].dtype.names
        else:
            check_shapes([dataset.shape for dataset in datasets])
            first, times = 0, datasets[FIELDS.index("t")]
            # DSEC's index is not used, but shows that the times are sorted microseconds.
            if (
                options.start is not None
                and options.time_unit is None
                and "ms_to_idx" in root
                and times.dtype.kind in "iu"
            ):
                first = bisect.bisect_left(times, options.start - offset, key=int)
            blocks = ([dataset[rows] for dataset in datasets] for rows in _slices(times, 0, first))
            names, options = [posixpath.basename(path) for path in paths], replace(options, columns=None)
        for packet in table_packets(blocks, names, options):
            packet["t"] += offset
            yield packet


def _table_blocks(dataset: h5py.Dataset) -> Iterator[list[np.ndarray]]:
    if (names := dataset.dtype.names) and dataset.ndim == 1:
        blocks = (dataset[rows] for rows in _slices(dataset, 0))
        return ([block[name] for name in names] for block in blocks)
    *_, is_transposed = table_shape(dataset.shape)
    if is_transposed:
        return (list(dataset[:, rows]) for rows in _slices(dataset, 1))
    return (list(dataset[rows].T) for rows in _slices(dataset, 0))


def _slices(dataset: h5py.Dataset, axis: int, first: int = 0) -> Iterator[slice]:
    """Blocks are whole chunks, since one that is too large for the cache is decompressed for each read."""
    chunk = dataset.chunks[axis] if dataset.chunks else 1
    step = chunk * -(-4 * BLOCK // chunk)
    starts = range(first - first % chunk, dataset.shape[axis], step)
    return (slice(start, start + step) for start in starts)
