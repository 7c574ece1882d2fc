"""Events in `.npy` and `.npz` files, read in blocks. Pickles are refused."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, BinaryIO

import numpy as np

from tf_spline import storage
from tf_spline.io.event_array import FIELDS, check_shapes, find_fields
from tf_spline.io.event_columns import table_packets
from tf_spline.io.event_source import BLOCK, Options, Recording, read_exactly

_MAX_COLUMNS = 16
_MAX_RECORD_BYTES = 1024
_ARRAY_NAMES = ("events", "event_data")  # The latter is N-ImageNet's.


class _Array:
    """An `.npy` array in a stream that `open_stream` opens anew for each column."""

    def __init__(self, open_stream: Callable[[], Any], size: int) -> None:
        self._open = open_stream
        stream = open_stream()
        try:
            is_old = np.lib.format.read_magic(stream) == (1, 0)
            read = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
            self.shape, self._is_fortran, self.dtype = read(stream)
        except (ValueError, SyntaxError, TypeError, tokenize.TokenError) as error:
            raise ValueError(f"it is truncated or no NumPy array: {error}") from None
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which are not read: save plain arrays")
        if not 0 < self.dtype.itemsize <= _MAX_RECORD_BYTES or min(self.shape, default=0) < 0:
            raise ValueError(f"it holds no events, but {self.dtype} of the shape {self.shape}")
        self._start = stream.tell()
        if (declared := math.prod(self.shape) * self.dtype.itemsize) != size - self._start:
            raise ValueError(
                f"it is truncated or damaged: it declares {declared:,} bytes, and has {size - self._start:,}"
            )

    def blocks(self, length: int, width: int = 1, skip: int = 0) -> Iterator[np.ndarray]:
        """Yields `length` rows of `width` values, after the first `skip` values."""
        stream, position = self._open(), self._start + skip * self.dtype.itemsize
        for first in range(0, length, BLOCK):
            stream.seek(position)
            content = read_exactly(
                stream, min(BLOCK, length - first) * width * self.dtype.itemsize, "the array"
            )
            position += len(content)
            yield np.frombuffer(content, self.dtype)

    def packets(self, options: Options) -> Iterator[np.ndarray]:
        if (names := self.dtype.names) and len(self.shape) == 1:
            blocks = ([block[name] for name in names] for block in self.blocks(self.shape[0]))
            return table_packets(blocks, names, options)
        return table_packets(self._columns(), None, options)

    def _columns(self) -> Iterator[Any]:
        length, width, is_transposed = table_shape(self.shape)
        if self._is_fortran == is_transposed:
            return (block.reshape(-1, width).T for block in self.blocks(length, width))
        return zip(*(self.blocks(length, skip=column * length) for column in range(width)), strict=True)


def table_shape(shape: tuple[int, ...]) -> tuple[int, int, bool]:
    """Returns a plain table's numbers of events and of columns, and whether it is stored as `[4, N]`."""
    is_transposed = len(shape) == 2 and shape[0] == len(FIELDS) and shape[1] > _MAX_COLUMNS
    if not is_transposed and (len(shape) != 2 or not len(FIELDS) <= shape[1] <= _MAX_COLUMNS):
        raise ValueError(f"its array has neither the fields x, y, t and p nor the shape [N, 4], but {shape}")
    return shape[is_transposed], shape[not is_transposed], is_transposed


def read_npy(file: BinaryIO, options: Options) -> Recording:
    size = file.seek(0, 2)
    file.seek(0)
    return Recording(_Array(lambda: file, size).packets(options))


def read_npz(file: BinaryIO, options: Options) -> Recording:
    return Recording(_npz_packets(file, options))


def _npz_packets(file: BinaryIO, options: Options) -> Iterator[np.ndarray]:
    with _zip_errors(), zipfile.ZipFile(file) as archive:
        storage.check_zip(archive, file.seek(0, 2))
        members = {PurePosixPath(member.filename).stem: member for member in archive.infolist()}

        def array(name: str) -> _Array:
            return _Array(lambda: archive.open(members[name]), members[name].file_size)

        tables = [name for name in members if len(members) == 1 or name.lower() in _ARRAY_NAMES]
        if tables:
            yield from array(tables[0]).packets(options)
        else:
            names = list(find_fields(members).values())
            columns = [array(name) for name in names]
            check_shapes([column.shape for column in columns])
            blocks = zip(*(column.blocks(column.shape[0]) for column in columns), strict=True)
            yield from table_packets(blocks, names, replace(options, columns=None))


@contextmanager
def _zip_errors() -> Iterator[None]:
    try:
        yield
    except (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"it is truncated, damaged or no .npz file: {error}") from None
