"""Mesh files of any supported format, as checked vertices and triangles."""

import os
from pathlib import Path

import numpy as np

from tf_spline.io import bounded
from tf_spline.io.mesh_elements import Lists
from tf_spline.io.mesh_obj import parse_obj
from tf_spline.io.mesh_off import parse_off
from tf_spline.io.mesh_ply import parse_ply
from tf_spline.io.mesh_text import ranges

_PARSERS = {".ply": parse_ply, ".obj": parse_obj, ".off": parse_off}
MESH_SUFFIXES = tuple(_PARSERS)
_MAX_BYTES = 2**30


def read_mesh(path: str | os.PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Reads a PLY, OBJ or OFF file, keeping the number and the order of its vertices.

    Vertices are never merged, split or dropped, since labels go by vertex number. A polygon becomes
    a fan of triangles around its first corner, and a face of fewer than three corners is skipped.

    Example:

    >>> path = Path(tempfile.mkdtemp()) / "square.obj"
    >>> _ = path.write_text("v 0 0 0\\nv 1 0 0\\nv 1 1 0\\nv 0 1 0\\nf 1 2 3 4\\n")
    >>> vertices, faces = tf_spline.io.read_mesh(path)
    >>> vertices.shape, faces.tolist()
    ((4, 3), [[0, 1, 2], [0, 2, 3]])

    Args:
        path: the file. Its suffix, in either letter case, tells the format.

    Returns:
        `vertices [N, 3]` as float64, and `faces [F, 3]` as int32, counted from 0. A point cloud has no faces.

    Raises:
        ValueError: naming the file, if it is malformed, cut short or over 1 GiB, if a position is not
            finite, or if a face points past the vertices.
    """
    path = Path(path)
    try:
        if path.suffix.lower() not in _PARSERS:
            raise ValueError(f"a mesh file's name must end in one of {', '.join(MESH_SUFFIXES)}")
        content = bounded.read_bytes(path, _MAX_BYTES)
        if not content:
            raise ValueError("the file is empty")
        polygons = _PARSERS[path.suffix.lower()](content)
        return _vertices(polygons.vertices), _triangles(polygons.faces, len(polygons.vertices))
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from None


def _vertices(stored: np.ndarray) -> np.ndarray:
    if len(stored) == 0:
        raise ValueError("the file has no vertices")
    if not np.isfinite(stored).all():
        bad = np.argmin(np.isfinite(stored).all(axis=1))
        raise ValueError(f"vertex {bad} (counted from 0) is at {stored[bad].tolist()}, which is not finite")
    return stored.astype(np.float64)


def _triangles(faces: Lists, num_vertices: int) -> np.ndarray:
    sizes, corners = faces.sizes.astype(np.int64), faces.values
    if len(corners) and (corners.min() < 0 or corners.max() >= num_vertices):
        bad = np.argmax((corners < 0) | (corners >= num_vertices))
        raise ValueError(
            f"face {np.searchsorted(np.cumsum(sizes), bad, side='right')} uses vertex {corners[bad]} "
            f"(both counted from 0), but the file has {num_vertices} vertices"
        )
    corners = corners.astype(np.int32)
    if (sizes == 3).all():
        return corners.reshape(-1, 3)
    # Each corner but a polygon's first two closes one triangle.
    firsts, counts = np.cumsum(sizes) - sizes, np.maximum(sizes - 2, 0)
    lasts = ranges(firsts + 2, counts)
    return corners[np.stack([np.repeat(firsts, counts), lasts - 1, lasts], axis=1)]
