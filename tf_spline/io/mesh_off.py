"""The OFF parser, for text and binary files."""

import contextlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np

from tf_spline.io.mesh_elements import Element, Lists, Polygons, Properties, Property, read_binary_elements
from tf_spline.io.mesh_text import Text, clean_text, ranges

# The keyword's prefixes announce texture coordinates, a colour and a normal after each position.
_PREFIX_VALUES = {b"ST": 2, b"C": 4, b"N": 3}
_PREFIXES = rb"(?P<prefixes>(?:ST|C|N){0,3})"
_BINARY_HEADER = re.compile(rb"(?:#.*\n|\s)*+%sOFF[ \t]+BINARY.*\n" % _PREFIXES)
# The keyword is optional, and ModelNet's files have the counts right behind it: "OFF490 518 0".
_BEFORE_COUNTS = re.compile(rb"^[ \t]*(?:[A-Z]{0,4}OFF[ \t]*)?(?=[+-]?\d)", re.MULTILINE | re.IGNORECASE)
_KEYWORD = re.compile(rb"^[ \t]*%s(?P<dimension>4?n?)OFF" % _PREFIXES, re.MULTILINE)


def read_off(path: Path) -> Polygons:
    content = path.read_bytes()
    if header := _BINARY_HEADER.match(content):
        return _parse_binary(memoryview(content)[header.end() :], header["prefixes"])
    content = clean_text(content)
    header = _BEFORE_COUNTS.search(content)
    if not header:
        raise ValueError("the file has no line with the numbers of vertices and faces")
    keyword = _KEYWORD.search(content, endpos=header.end() + len("4nOFF"))
    if keyword and keyword["dimension"]:
        raise ValueError(f"it is a {keyword[0].decode().strip()} file, but only three dimensions are read")
    return _parse_text(Text(content, header.end()), keyword["prefixes"] if keyword else b"")


def _vertex_width(prefixes: bytes) -> int:
    return 3 + sum(count for prefix, count in _PREFIX_VALUES.items() if prefix in prefixes)


def _properties(prefixes: bytes, width: int, read_triples: Callable[[int], np.ndarray]) -> Properties:
    """The normal, then the colour, follow the position, as far as a row of `width` numbers holds them."""
    names = [name for prefix, name in ((b"N", "normals"), (b"C", "colors")) if prefix in prefixes]
    try:
        return {name: read_triples(at) for name, at in zip(names, (3, 6), strict=False) if at + 3 <= width}
    except ValueError:
        return {}


def _parse_text(text: Text, prefixes: bytes) -> Polygons:
    meaning = "the numbers of vertices and faces"
    if not 2 <= text.counts[0] <= 4:
        text.refuse(0, meaning)
    num_vertices, num_faces = text.integers(np.arange(2), meaning).tolist()
    declared = f"the header promises {num_vertices} vertices and {num_faces} faces"
    if min(num_vertices, num_faces) < 0 or num_vertices + num_faces >= len(text.firsts):
        raise ValueError(f"{declared}, but {len(text.firsts) - 1} lines follow")

    bounds = np.append(text.firsts, len(text.starts))  # Each line's first word, then the end.
    vertex_bounds = _vertex_bounds(bounds[1:], num_vertices, _vertex_width(prefixes))
    widths = np.diff(vertex_bounds)
    vertices = text.positions(vertex_bounds[:-1], widths)
    # With the two counts swapped or miscounted, faces would pass for vertices.
    if num_vertices and widths[-1] > widths[0] and vertices[-1, 0] == widths[-1] - 1:
        text.refuse(vertex_bounds[-2], f"a vertex, as {declared}")
    faces = _faces(text, bounds[np.searchsorted(bounds, vertex_bounds[-1]) :])
    if len(faces.sizes) != num_faces:
        raise ValueError(f"{declared}, but {len(faces.sizes)} faces follow")
    return Polygons(
        vertices,
        faces,
        lazy_properties=lambda: _properties(
            prefixes, widths.min(), lambda column: text.triples(vertex_bounds[:-1] + column)
        ),
    )


def _vertex_bounds(bounds: np.ndarray, count: int, width: int) -> np.ndarray:
    """Each vertex's first word, then the end. A vertex has a line, or its `width` words fill several."""
    lines = bounds[: count + 1]
    if (np.diff(lines) >= 3).all():
        return lines
    wrapped = bounds[0] + width * np.arange(count + 1)
    return wrapped if np.isin(wrapped, bounds).all() else lines


def _faces(text: Text, bounds: np.ndarray) -> Lists:
    """A face starts a line, and may take several. Its colour fills the rest of its last line."""
    firsts = bounds[:-1]
    sizes = text.integers(firsts, "a face")
    text.require(sizes >= 0, firsts, "a face")
    if (sizes >= np.diff(bounds)).any():
        next_lines = np.searchsorted(bounds, firsts + sizes, side="right").tolist()
        lines, line = [], 0
        while line < len(firsts):
            lines.append(line)
            line = next_lines[line]
        firsts, sizes = firsts[lines], sizes[lines]
        if line > len(next_lines):
            text.refuse(firsts[-1], f"a face of {sizes[-1]} vertex numbers")
    return Lists(sizes, text.integers(ranges(firsts + 1, sizes), "vertex numbers"))


def _parse_binary(body: memoryview, prefixes: bytes) -> Polygons:
    """The standard is big-endian with a colour after each face. Writers differ, so the size decides."""
    if len(body) >= 12:
        for order, has_colours in ((">", True), ("<", True), (">", False), ("<", False)):
            with contextlib.suppress(ValueError):
                return _parse_binary_layout(body, prefixes, order, has_colours)
    raise ValueError(f"its {len(body)} bytes of data are not what the header promises, in either byte order")


def _parse_binary_layout(body: memoryview, prefixes: bytes, order: str, has_colours: bool) -> Polygons:
    real, integer, size = (np.dtype(order + code) for code in ("f4", "i4", "u4"))
    num_vertices, num_faces, _ = np.frombuffer(body, size, 3).tolist()
    width = _vertex_width(prefixes)
    face = [Property("corners", integer, size), Property("colour", real, size)]
    elements = [
        Element("vertex", num_vertices * width, [Property("values", real)]),
        Element("face", num_faces, face if has_colours else face[:1]),
    ]
    tables = read_binary_elements(body[12:], elements)
    values = cast(np.ndarray, tables["vertex"]["values"]).reshape(-1, width)
    faces = cast(Lists, tables["face"]["corners"])
    if not has_colours and (faces.sizes < 2).any():
        raise ValueError("these are the colours of a truncated file")
    return Polygons(values[:, :3], faces, _properties(prefixes, width, lambda at: values[:, at : at + 3]))
