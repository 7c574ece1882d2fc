"""What the mesh parsers return, and the binary tables that PLY and OFF files consist of."""

import contextlib
import dataclasses
import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tf_spline.io.mesh_text import ranges

MAX_FILE_BYTES = 2**30

Properties = dict[str, np.ndarray]  # Each has a value or a row for every vertex, or for every face.


class Lists(NamedTuple):
    """A list of numbers for each row."""

    sizes: np.ndarray
    values: np.ndarray  # All lists, concatenated.

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> "Lists":
        return cls(np.full(len(rows), rows.shape[1]), rows.ravel())


NO_FACES = Lists(np.zeros(0, int), np.zeros(0, int))


@dataclasses.dataclass
class Polygons:
    """A mesh as its file stores it."""

    vertices: np.ndarray
    faces: Lists  # Vertex numbers, counted from 0.
    vertex_properties: Properties = dataclasses.field(default_factory=dict)
    face_properties: Properties = dataclasses.field(default_factory=dict)
    # Returns further vertex properties. They are slow to parse, and `read_mesh` does not need them.
    lazy_properties: Callable[[], Properties] = dict


@contextlib.contextmanager
def library_errors(format_name: str) -> Iterator[None]:
    """Around a library's reader: turns whatever it raises on a malformed file into a `ValueError`."""
    try:
        yield
    except (ImportError, KeyboardInterrupt, MemoryError, PermissionError, SystemExit):
        raise
    except BaseException as error:  # A panic in Rust is not an `Exception`.
        detail = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        raise ValueError(
            f"it is not a readable {format_name} file: {' '.join(detail.split())[:300]}"
        ) from None


class Property(NamedTuple):
    name: str
    dtype: np.dtype
    size_dtype: np.dtype | None = None  # For a list: the unsigned type of the length before its values.

    @property
    def fixed_bytes(self) -> int:
        return (self.dtype if self.size_dtype is None else self.size_dtype).itemsize


class Element(NamedTuple):
    """A table, whose rows hold their properties in order."""

    name: str
    rows: int
    properties: list[Property]


Columns = dict[str, np.ndarray | Lists]


def declared_rows(elements: list[Element]) -> str:
    return "the header promises " + " and ".join(
        f"{element.rows} {element.name} rows" for element in elements
    )


def read_binary_elements(body: memoryview, elements: list[Element]) -> dict[str, Columns]:
    """Returns each element's columns. They must fill `body`, but for line breaks at its end."""
    tables, offset = {}, 0
    for element in elements:
        min_row_bytes = sum(prop.fixed_bytes for prop in element.properties)
        try:
            if element.rows * min_row_bytes > len(body) - offset:
                raise EOFError
            tables[element.name], length = _read_element(body[offset:], element)
        except (EOFError, OverflowError, struct.error):
            raise ValueError(f"{declared_rows(elements)}, but only {len(body)} bytes follow") from None
        offset += length
    if bytes(body[offset:]).strip():
        raise ValueError(
            f"{declared_rows(elements)}, which take {offset} bytes, but {len(body)} follow. "
            "Its counts or types are wrong, or it was transferred as text"
        )
    return tables


def _read_element(body: memoryview, element: Element) -> tuple[Columns, int]:
    """Returns the columns and their length in bytes. Rows that are all alike are read as strided views."""
    if element.rows == 0 or not element.properties:
        return _read_ragged(body, element._replace(rows=0))
    _, stride = _read_ragged(body, element._replace(rows=1))
    if element.rows * stride > len(body):
        return _read_ragged(body, element)

    columns: Columns = {}
    offset = 0
    for name, dtype, size_dtype in element.properties:
        if size_dtype is None:
            columns[name] = np.ndarray(element.rows, dtype, body, offset, [stride])
            offset += dtype.itemsize
            continue
        sizes = np.ndarray(element.rows, size_dtype, body, offset, [stride])
        if (sizes != sizes[0]).any():
            return _read_ragged(body, element)
        offset += size_dtype.itemsize
        values = np.ndarray((element.rows, sizes[0]), dtype, body, offset, [stride, dtype.itemsize])
        columns[name] = Lists(sizes, values.ravel())
        offset += values[0].nbytes
    return columns, element.rows * stride


def _read_ragged(body: memoryview, element: Element) -> tuple[Columns, int]:
    """Finds the rows one by one, since each starts where the last ends, then gathers whole columns."""
    offsets, length = _row_offsets(body, element)

    def gather(dtype: np.dtype, offsets: np.ndarray) -> np.ndarray:
        return np.ndarray(max(len(body) - dtype.itemsize + 1, 0), dtype, body, strides=[1])[offsets]

    columns: Columns = {}
    for name, dtype, size_dtype in element.properties:
        if size_dtype is None:
            columns[name] = gather(dtype, offsets)
            offsets += dtype.itemsize
            continue
        sizes = gather(size_dtype, offsets).astype(np.int64)
        offsets += size_dtype.itemsize
        places = np.repeat(offsets, sizes) + dtype.itemsize * ranges(np.zeros_like(sizes), sizes)
        columns[name] = Lists(sizes, gather(dtype, places))
        offsets += sizes * dtype.itemsize
    return columns, length


def _row_offsets(body: memoryview, element: Element) -> tuple[np.ndarray, int]:
    """Returns where each row starts, and where the last ends."""
    lists, fixed_bytes = [], 0
    for prop in element.properties:
        if prop.size_dtype is not None:
            order = ">" if prop.size_dtype.byteorder == ">" else "<"
            size = struct.Struct(order + {1: "B", 2: "H", 4: "I", 8: "Q"}[prop.fixed_bytes])
            lists.append((fixed_bytes, size.unpack_from, prop.dtype.itemsize))
        fixed_bytes += prop.fixed_bytes
    offsets, offset = np.empty(element.rows, np.int64), 0
    for row in range(element.rows):
        offsets[row] = offset
        for skipped, read_size, item_bytes in lists:
            offset += read_size(body, offset + skipped)[0] * item_bytes
        offset += fixed_bytes
        if offset > len(body):
            raise EOFError
    return offsets, offset
