"""The OBJ parser.

Mesh libraries renumber an OBJ's vertices by material or texture coordinate, so none is used.
"""

import contextlib
import re
from pathlib import Path

import numpy as np

from tf_spline.io.mesh_elements import Lists, Polygons, Properties
from tf_spline.io.mesh_text import Text, clean_text, ranges

# Before a letter, a backslash is the end of a name or a Windows path, and the next line is a statement.
_CONTINUATION = re.compile(rb"\\[ \t]*\n(?![ \t]*[A-Za-z])")
_LOWER_CASE = 0x20  # The bit that makes an ASCII letter lower case.


def read_obj(path: Path) -> Polygons:
    content = clean_text(path.read_bytes())
    if b"\\" in content:
        content = _CONTINUATION.sub(b"\r", content)  # To `Text`, a space that counts in line numbers.
    text = Text(content)
    vertex_lines, face_lines = _statements(text, "v"), _statements(text, "f")
    vertices = text.positions(text.firsts[vertex_lines] + 1, text.counts[vertex_lines] - 1)

    sizes = text.counts[face_lines] - 1
    words = ranges(text.firsts[face_lines] + 1, sizes)
    corners = text.integers(words, "vertex numbers", stop="/")
    text.require(corners != 0, words, "vertex numbers, which OBJ counts from 1")
    if corners.min(initial=0) < 0:  # A negative number counts back from the latest vertex.
        earlier_vertices = np.repeat(np.searchsorted(vertex_lines, face_lines), sizes)
        corners = np.where(corners < 0, earlier_vertices + corners + 1, corners)

    ends_in_a_face = len(face_lines) and face_lines[-1] == len(text.firsts) - 1
    if ends_in_a_face and sizes[-1] < 3 and not content.rstrip(b" \t").endswith(b"\n"):
        raise ValueError("the file ends in the middle of a face")
    faces = Lists(sizes, corners - 1)
    return Polygons(
        vertices,
        faces,
        lazy_properties=lambda: _colors(text, vertex_lines) | _normals(text, len(vertices), faces, words),
    )


def _colors(text: Text, vertex_lines: np.ndarray) -> Properties:
    """A common extension puts red, green and blue after each position."""
    if (text.counts[vertex_lines] >= 7).all():
        with contextlib.suppress(ValueError):
            return {"colors": text.triples(text.firsts[vertex_lines] + 4)}
    return {}


def _normals(text: Text, num_vertices: int, faces: Lists, words: np.ndarray) -> Properties:
    """OBJ gives normals to face corners, `v/vt/vn`. A vertex gets the mean of its corners' normals."""
    starts = text.starts[text.firsts]
    is_normal = text.ends[text.firsts] - starts == 2
    for place, letter in enumerate(b"vn"):
        is_normal &= text.chars[starts + place] | _LOWER_CASE == letter
    firsts = text.firsts[is_normal]
    if not len(firsts) or (text.counts[is_normal] < 4).any():
        return {}
    try:
        stored = text.triples(firsts + 1)
    except ValueError:
        return {}
    slashes = np.append(np.flatnonzero(text.chars == ord("/")), [len(text.chars)] * 2)
    second_slashes = slashes[np.searchsorted(slashes, text.starts[words]) + 1]
    has_normal = second_slashes + 1 < text.ends[words]
    if not has_normal.any():  # A point cloud lists one normal for each vertex.
        return {"normals": stored} if len(stored) == num_vertices else {}
    numbers, is_plain = text.plain_integers(second_slashes[has_normal] + 1, ord(" "))
    numbers = np.where(numbers < 0, np.searchsorted(firsts, words[has_normal]) + numbers, numbers - 1)
    if not (is_plain & (numbers >= 0) & (numbers < len(stored))).all():
        return {}
    corners = faces.values[has_normal]
    sums = np.stack([np.bincount(corners, axis, num_vertices) for axis in stored[numbers].T], axis=1)
    return {"normals": sums / np.maximum(np.bincount(corners, minlength=num_vertices), 1)[:, None]}


def _statements(text: Text, keyword: str) -> np.ndarray:
    """Returns the lines whose first word is the one letter `keyword`, in either case."""
    starts = text.starts[text.firsts]
    lines = np.flatnonzero(text.chars[starts] | _LOWER_CASE == ord(keyword))
    seconds = text.chars[starts[lines] + 1]
    is_keyword = seconds <= ord(" ")
    is_longer_word = ((seconds | _LOWER_CASE) - np.uint8(ord("a")) < 26) | (seconds == ord("_"))
    # Skipping `v,1,2,3` as an unknown statement would renumber all later vertices.
    text.require(is_keyword | is_longer_word, text.firsts[lines], "values with spaces between")
    return lines[is_keyword]
