"""STL files, through trimesh. They list three corners for each triangle, so coincident corners are merged."""

import io
import re
from pathlib import Path

import numpy as np

from tf_spline.data.surfaces import distinct_rows
from tf_spline.extras import needs_extra
from tf_spline.io.mesh_elements import Lists, Polygons, library_errors
from tf_spline.io.mesh_text import clean_text

_HEADER_BYTES, _TRIANGLE_BYTES = 84, 50
# trimesh may take a name for a keyword, and logs a traceback for a normal that it cannot parse.
_NAME_OR_NORMAL = re.compile(rb"(solid).*|normal.*")


def read_stl(path: Path) -> Polygons:
    with needs_extra("mesh"):
        from trimesh.exchange import stl

    content = path.read_bytes()
    count = int.from_bytes(content[_HEADER_BYTES - 4 : _HEADER_BYTES], "little")
    if len(content) != _HEADER_BYTES + _TRIANGLE_BYTES * count:
        if b"\0" in content[: _HEADER_BYTES + _TRIANGLE_BYTES]:
            raise ValueError(f"the header promises {count} triangles, but the file has {len(content)} bytes")
        content, count = _checked_text(content)
    with library_errors("STL"):
        loaded = stl.load_stl(io.BytesIO(content))
    solids = [solid["vertices"] for solid in loaded.get("geometry", {"": loaded}).values()]
    corners = np.concatenate([np.zeros((0, 3), np.float32), *solids])
    if len(corners) != 3 * count:
        raise ValueError(
            f"its {count} facets should have three vertices each, but have {len(corners)} in all"
        )
    kept, index = distinct_rows(corners)
    solid = np.repeat(np.arange(len(solids)), [len(each) // 3 for each in solids])
    faces = Lists.from_rows(index.reshape(-1, 3))
    return Polygons(corners[kept], faces, face_properties={"solid": solid} if len(solids) > 1 else {})


def _checked_text(content: bytes) -> tuple[bytes, int]:
    """Returns the text without names and normals, and its number of facets."""
    text = _NAME_OR_NORMAL.sub(rb"\1", clean_text(content).lower())
    if not text.rstrip().endswith(b"endsolid"):
        raise ValueError("it is truncated or not STL, since it does not end with `endsolid`")
    return text, text.count(b"endfacet")
