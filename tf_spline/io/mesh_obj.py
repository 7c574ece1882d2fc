"""From the bytes of an OBJ file to its vertices and polygons.

Mesh libraries renumber an OBJ's vertices by material or texture coordinate, so none is used.
"""

import re

import numpy as np

from tf_spline.io.mesh_elements import Lists, Polygons
from tf_spline.io.mesh_text import Text, clean_text, ranges

# Before a letter, a backslash is the end of a name or a Windows path, and the next line is a statement.
_CONTINUATION = re.compile(rb"\\[ \t]*\n(?![ \t]*[A-Za-z])")
_LOWER_CASE = 0x20  # The bit that makes an ASCII letter lower case.


def parse_obj(content: bytes) -> Polygons:
    content = clean_text(content)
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
    return Polygons(vertices, Lists(sizes, corners - 1))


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
