"""From the bytes of an OBJ or OFF file to its vertices and polygons, just as stored.

They are parsed here because mesh libraries renumber an OBJ's vertices by material or texture coordinate,
and accept an OFF that is cut short.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np


class Polygons(NamedTuple):
    vertices: np.ndarray | list[list[float]]
    sizes: np.ndarray | list[int]  # The number of corners of each face.
    corners: np.ndarray | list[int]  # All faces' vertex numbers, end to end, counted from 0.


class Line(NamedTuple):
    number: int
    words: list[str]

    def parse(self, kind: type, words: list[str], count: int, meaning: str) -> list:
        """Converts the first `count` of `words`, or says what the line should have held."""
        try:
            if 0 <= count <= len(words):
                return [kind(word) for word in words[:count]]
        except ValueError:
            pass
        raise ValueError(f"line {self.number} should hold {meaning}, but is {' '.join(self.words)[:80]!r}")

    def position(self, words: list[str]) -> list[float]:
        return self.parse(float, words, 3, "three coordinates, with decimal points and spaces between")


def text_lines(content: bytes) -> Iterator[Line]:
    """Yields the lines that hold more than a comment. A backslash joins a line to the next."""
    words: list[str] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", content.decode("utf-8-sig", "replace")), start=1):
        if "\0" in line:
            raise ValueError(f"line {number} is not ASCII or UTF-8 text")
        text = line.partition("#")[0].rstrip()
        words += text.removesuffix("\\").split()
        if words and not text.endswith("\\"):
            yield Line(number, words)
            words = []
    if words:
        raise ValueError("the file ends in the middle of a line")


def parse_obj(content: bytes) -> Polygons:
    vertices, sizes, corners = [], [], []
    for line in text_lines(content):
        keyword, values = line.words[0].lower(), line.words[1:]
        if keyword == "v":
            vertices.append(line.position(values))
        elif keyword == "f":
            numbers = line.parse(int, [v.partition("/")[0] for v in values], len(values), "vertex numbers")
            if 0 in numbers:
                raise ValueError(f"line {line.number} uses vertex 0, but OBJ counts from 1")
            sizes.append(len(numbers))
            # A negative number counts back from the latest vertex.
            corners += [n - 1 if n > 0 else len(vertices) + n for n in numbers]
        elif re.match(r"[vf][^a-z_]", keyword):
            # Skipping this as an unknown statement would renumber all later vertices.
            raise ValueError(f"line {line.number} needs spaces between its values, but has {keyword[:80]!r}")
    return Polygons(vertices, sizes, corners)


def parse_off(content: bytes) -> Polygons:
    if binary := re.match(rb"OFF[ \t]+BINARY[^\n]*\n", content):
        return _parse_binary_off(content[binary.end() :])
    lines = text_lines(content)
    header = next(lines, Line(1, []))
    # The keyword is optional, and ModelNet's files have the counts right behind it: "OFF490 518 0".
    counts = re.sub(r"^((ST)?C?N?OFF|off)", "", " ".join(header.words)).split()
    if not counts:
        header = next(lines, header)
        counts = header.words
    num_vertices, num_faces = header.parse(int, counts, 2, "the numbers of vertices and faces")
    body = list(lines)
    if min(num_vertices, num_faces) < 0 or len(body) != num_vertices + num_faces:
        raise ValueError(
            f"the header promises {num_vertices} vertices and {num_faces} faces, but {len(body)} lines follow"
        )
    sizes, corners = [], []
    for line in body[num_vertices:]:
        sizes += line.parse(int, line.words, 1, "a face")
        corners += line.parse(int, line.words[1:], sizes[-1], f"a face of {sizes[-1]} vertex numbers")
    return Polygons([line.position(line.words) for line in body[:num_vertices]], sizes, corners)


def _parse_binary_off(body: bytes) -> Polygons:
    words = np.frombuffer(body, ">i4", len(body) // 4)
    cursor = 0

    def take(count: int) -> np.ndarray:
        nonlocal cursor
        if not 0 <= count <= len(words) - cursor:
            raise ValueError("the file holds less than its header promises")
        cursor += count
        return words[cursor - count : cursor]

    num_vertices, num_faces, _ = take(3).tolist()
    vertices = take(3 * num_vertices).view(">f4").reshape(-1, 3)
    sizes, corners = [], []
    for _ in range(num_faces):
        sizes.append(take(1).item())
        corners += take(sizes[-1]).tolist()
        take(take(1).item())  # The face's colour.
    return Polygons(vertices, sizes, corners)
