"""From the bytes of a PLY file to its vertices and polygons, through plyfile."""

import re
import tempfile
from typing import Any, NamedTuple

import numpy as np

from tf_spline.extras import needs_extra
from tf_spline.io.mesh_text import Polygons, text_lines

_CORNER_LISTS = ("vertex_indices", "vertex_index")
_REMARKS = ("comment", "obj_info")


class _Element(NamedTuple):
    name: str
    rows: int
    is_list: list[bool]  # One for each property.


def parse_ply(content: bytes) -> Polygons:
    elements = {element.name: element.data for element in _ply_elements(_plain_ply(content))}
    if "tristrips" in elements:
        raise ValueError("its faces are triangle strips; save it with ordinary faces")
    if "vertex" not in elements or not {"x", "y", "z"} <= set(elements["vertex"].dtype.names):
        raise ValueError("the file has no `vertex` element with the properties x, y and z")
    vertices = np.stack([elements["vertex"][axis] for axis in "xyz"], axis=1)
    if len(elements.get("face", ())) == 0:
        return Polygons(vertices, [], [])

    names = [name for name in _CORNER_LISTS if name in elements["face"].dtype.names]
    faces = elements["face"][names[0]] if names else None
    if faces is None or np.ndim(faces[0]) != 1 or faces[0].dtype.kind not in "iu":
        raise ValueError("its `face` element has no list of integers named vertex_indices")
    if faces.ndim == 2:
        return Polygons(vertices, np.full(len(faces), 3), faces.ravel())
    return Polygons(vertices, [len(face) for face in faces], np.concatenate(faces))


def _plain_ply(content: bytes) -> bytes:
    """Drops what real files hold and plyfile stops at: stray comments, empty lines and undeclared values."""
    end = re.search(rb"(?<=[\r\n])end_header[ \t]*(\r?\n|\r|\Z)", content)
    if not end:
        raise ValueError("the file has no complete PLY header in ASCII")
    header = [line for line in text_lines(content[: end.end()]) if line.words[0] not in _REMARKS]
    if header[0].words != ["ply"]:
        raise ValueError(f"a PLY file starts with the line 'ply', not {' '.join(header[0].words)[:80]!r}")
    body = content[end.end() :]

    elements: list[_Element] = []
    for line in header:
        if line.words[0] == "element":
            [count] = line.parse(int, line.words[2:], 1, "an element's name and count")
            elements.append(_Element(line.words[1], count, []))
        elif line.words[0] == "property" and elements:
            elements[-1].is_list.append(line.words[1:2] == ["list"])
    # plyfile allocates what the header asks for before it reads a row.
    least_bytes = [element.rows * max(len(element.is_list), 1) for element in elements]
    if min(least_bytes, default=0) < 0 or sum(least_bytes) > len(body):
        raise ValueError(f"the header promises {_describe(elements)}, but only {len(body)} bytes follow")
    if any(line.words[:2] == ["format", "ascii"] for line in header):
        body = _plain_rows(body, elements)
    return "".join(" ".join(line.words) + "\n" for line in header).encode() + body


def _plain_rows(body: bytes, elements: list[_Element]) -> bytes:
    rows = [line.words for line in text_lines(body)]
    if len(rows) != sum(element.rows for element in elements):
        raise ValueError(f"the header promises {_describe(elements)}, but {len(rows)} rows follow")
    start = 0
    for element in elements:
        if element.name == "face":
            # Some exporters write a colour per corner where they declared one per face.
            for row in rows[start : start + element.rows]:
                length = 0
                for is_list in element.is_list:
                    length += 1 + (int(row[length]) if is_list and length < len(row) else 0)
                del row[length:]
        start += element.rows
    return "\n".join(" ".join(row) for row in rows).encode()


def _describe(elements: list[_Element]) -> str:
    return " and ".join(f"{element.rows} {element.name} rows" for element in elements)


def _ply_elements(content: bytes) -> list[Any]:
    with needs_extra("mesh"):
        import plyfile

    def read(**options: Any) -> list[Any]:
        with tempfile.NamedTemporaryFile() as file:
            file.write(content)
            file.flush()
            return plyfile.PlyData.read(file.name, **options).elements

    try:
        try:
            # Given a real file, and told that all faces are triangles, plyfile maps it without a Python loop.
            return read(known_list_len={"face": dict.fromkeys(_CORNER_LISTS, 3)})
        except plyfile.PlyElementParseError:
            return read()
    except plyfile.PlyHeaderParseError as error:
        raise ValueError(f"bad PLY header: {error.message}") from None
    except plyfile.PlyParseError as error:
        raise ValueError(str(error)) from None
    except MemoryError as error:  # NumPy reserves a list at the length that it claims.
        raise ValueError(f"it claims more than memory holds ({error})") from None
