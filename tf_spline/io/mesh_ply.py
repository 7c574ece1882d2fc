"""The PLY parser: vertices, polygons, and the scalar properties of both."""

import collections
import contextlib
import re
from pathlib import Path

import numpy as np

from tf_spline.io.mesh_elements import (
    NO_FACES,
    Columns,
    Element,
    Lists,
    Polygons,
    Properties,
    Property,
    declared_rows,
    read_binary_elements,
)
from tf_spline.io.mesh_text import Text, clean_text, ranges

_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_SIZED_TYPE = re.compile(r"u?int(8|16|32|64)|float(16|32|64)")
C_TYPES = {
    "char": "int8",
    "uchar": "uint8",
    "short": "int16",
    "ushort": "uint16",
    "int": "int32",
    "uint": "uint32",
    "float": "float32",
    "double": "float64",
}
_CORNER_LISTS = ("vertex_indices", "vertex_index")
_HEADER_END = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n?|\n|\Z)", re.IGNORECASE)


def read_ply(path: Path) -> Polygons:
    content = path.read_bytes()
    end = _HEADER_END.search(content)
    if not end:
        raise ValueError("the file has no complete PLY header in ASCII")
    header = content[: end.start()]
    encoding, elements = _parse_header(header)
    if encoding == "ascii":
        # Blank lines stand in for the header, so that errors have the file's line numbers.
        blank = b"\n" * len(content[: end.end()].splitlines())
        return _polygons(_read_text_elements(Text(clean_text(blank + content[end.end() :])), elements))
    # Where lines end in a carriage return alone, a line feed after the last is the first byte of data.
    start = end.end() - (end[1] == b"\r\n" and b"\n" not in content[: end.start(1)])
    return _polygons(read_binary_elements(memoryview(content)[start:], elements))


def _parse_header(header: bytes) -> tuple[str, list[Element]]:
    """Returns the encoding and the elements. A line that starts with no keyword is a comment."""
    lines = [line.partition(b"#")[0].decode("utf-8-sig", "replace").split() for line in header.splitlines()]
    first, *lines = [words for words in lines if words] or [[]]
    if " ".join(first).lower() != "ply":
        raise ValueError(f"a PLY file starts with the line 'ply', not {' '.join(first)[:80]!r}")
    encoding, elements = None, []
    for words in lines:
        match [words[0].lower(), *words[1:]]:
            case ["format", name, *_] if name.lower() in _BYTE_ORDERS:
                encoding = name.lower()
            case ["element", name, rows] if rows.isdecimal():
                elements.append(Element(name.lower(), int(rows), []))
            case ["property", *_] if not elements:
                pass  # Free text, such as "Property of ...".
            case ["property", "list", size, kind, name] if encoding:
                size_dtype = _dtype(size, encoding)
                if size_dtype.kind == "f":
                    raise ValueError(f"the length of the list {name} must be an integer, not a {size}")
                unsigned = np.dtype(size_dtype.str.replace("i", "u"))
                elements[-1].properties.append(Property(name, _dtype(kind, encoding), unsigned))
            case ["property", kind, name] if encoding:
                elements[-1].properties.append(Property(name, _dtype(kind, encoding)))
            case ["format" | "element" | "property", *_]:
                raise ValueError(f"its header has the malformed or misplaced line {' '.join(words)[:80]!r}")
    if encoding is None:
        raise ValueError("its header has no `format` line")
    _check_unique([element.name for element in elements], "element")
    for element in elements:
        if element.name in ("vertex", "face"):
            _check_unique([prop.name for prop in element.properties], f"{element.name} property")
    return encoding, elements


def _dtype(name: str, encoding: str) -> np.dtype:
    sized = C_TYPES.get(name.lower(), name.lower())
    if not _SIZED_TYPE.fullmatch(sized):
        raise ValueError(f"its header has the unknown type {name[:80]!r}")
    return np.dtype(_BYTE_ORDERS[encoding] + np.dtype(sized).char)


def _check_unique(names: list[str], kind: str) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise ValueError(f"its header declares the {kind} {name} {count} times")


def _read_text_elements(text: Text, elements: list[Element]) -> dict[str, Columns]:
    elements = [element for element in elements if element.properties]
    if len(text.firsts) != sum(element.rows for element in elements):
        raise ValueError(f"{declared_rows(elements)}, but {len(text.firsts)} rows follow")
    tables, start = {}, 0
    for element in elements:
        tables[element.name] = _read_text_rows(text, slice(start, start + element.rows), element)
        start += element.rows
    return tables


def _read_text_rows(text: Text, lines: slice, element: Element) -> Columns:
    """Reads one property of all rows at a time. Real numbers keep their digits, even if declared `float`."""
    firsts = text.firsts[lines]
    words, ends = firsts, firsts + text.counts[lines]
    meaning = f"the {element.name} properties {', '.join(prop.name for prop in element.properties)[:80]}"
    columns: Columns = {}
    for name, dtype, size_dtype in element.properties:
        text.require(words < ends, firsts, meaning)
        if size_dtype is None:
            columns[name] = _numbers(text, words, dtype, meaning)
            words = words + 1
            continue
        sizes = text.integers(words, meaning)
        text.require((sizes >= 0) & (sizes < ends - words), firsts, meaning)
        items = ranges(words + 1, sizes)
        is_corners = name in _CORNER_LISTS
        values = text.integers(items, meaning) if is_corners else _numbers(text, items, dtype, meaning)
        columns[name] = Lists(sizes, values)
        words = words + 1 + sizes
    if element.name != "face":  # Some exporters write colours after a face without declaring them.
        text.require(words == ends, firsts, f"only {meaning}")
    return columns


def _numbers(text: Text, words: np.ndarray, dtype: np.dtype, meaning: str) -> np.ndarray:
    """Returns int64 if the header says integers and they are, since some exporters put 0.5 in a `uchar`."""
    if dtype.kind != "f":
        with contextlib.suppress(ValueError):
            return text.integers(words, meaning)
    return text.reals(words, meaning)


def _polygons(tables: dict[str, Columns]) -> Polygons:
    if any(len(column.sizes) for column in tables.get("tristrips", {}).values() if isinstance(column, Lists)):
        raise ValueError("its faces are triangle strips; save it with ordinary faces")
    properties, face_columns = _scalars(tables.get("vertex", {})), tables.get("face", {})
    axes = next((axes for axes in ("xyz", "XYZ") if set(axes) <= set(properties)), None)
    if axes is None:
        raise ValueError("the file has no `vertex` element with the properties x, y and z")
    vertices = np.stack([properties.pop(axis) for axis in axes], axis=1)
    return Polygons(vertices, _faces(face_columns), properties, _scalars(face_columns))


def _scalars(columns: Columns) -> Properties:
    return {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}


def _faces(columns: Columns) -> Lists:
    for name in _CORNER_LISTS:
        if isinstance(faces := columns.get(name), Lists) and faces.values.dtype.kind in "iu":
            return faces
    if any(len(column.sizes if isinstance(column, Lists) else column) for column in columns.values()):
        raise ValueError("its `face` element has no list of integers named vertex_indices")
    return NO_FACES
