"""Mesh files of any supported format, as checked vertices and triangles."""

import os
from pathlib import Path

import numpy as np

from tf_spline.io import bounded
from tf_spline.io.mesh_ply import parse_ply
from tf_spline.io.mesh_text import Polygons, parse_obj, parse_off

_PARSERS = {".ply": parse_ply, ".obj": parse_obj, ".off": parse_off}
MESH_SUFFIXES = tuple(_PARSERS)
_MOST_BYTES = 2**30


def read_mesh(path: str | os.PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Reads a PLY, OBJ or OFF file, keeping the number and the order of its vertices.

    Vertices are never merged, split or dropped, since labels go by vertex number. A polygon becomes
    a fan of triangles around its first corner.

    Example:

    >>> path = Path(tempfile.mkdtemp()) / "square.obj"
    >>> _ = path.write_text("v 0 0 0\\nv 1 0 0\\nv 1 1 0\\nv 0 1 0\\nf 1 2 3 4\\n")
    >>> vertices, faces = tf_spline.io.read_mesh(path)
    >>> vertices.shape, faces.tolist()
    ((4, 3), [[0, 1, 2], [0, 2, 3]])

    Args:
        path: the file. Its suffix, in either letter case, tells the format.

    Returns:
        `vertices [N, 3]` as float32, and `faces [F, 3]` as int32, counted from 0. A point cloud has no faces.

    Raises:
        ValueError: naming the file, if it is malformed, cut short or over 1 GiB, if a position is not
            finite, or if a face points past the vertices.
    """
    path = Path(path)
    try:
        if path.suffix.lower() not in _PARSERS:
            raise ValueError(f"a mesh file's name must end in one of {', '.join(MESH_SUFFIXES)}")
        content = bounded.read_bytes(path, _MOST_BYTES)
        if not content:
            raise ValueError("the file is empty")
        polygons = _PARSERS[path.suffix.lower()](content)
        return _vertices(polygons), _triangles(polygons)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"Cannot read {path}: {error}") from None


def _vertices(polygons: Polygons) -> np.ndarray:
    if len(polygons.vertices) == 0:
        raise ValueError("the file has no vertices")
    with np.errstate(over="ignore"):
        vertices = np.array(polygons.vertices, dtype=np.float32)
    bad = np.flatnonzero(~np.isfinite(vertices).all(axis=1))
    if len(bad):
        raise ValueError(
            f"vertex {bad[0]} (counted from 0) is at {vertices[bad[0]].tolist()}, which is not finite"
        )
    return vertices


def _triangles(polygons: Polygons) -> np.ndarray:
    sizes, corners = np.asarray(polygons.sizes, np.int64), np.asarray(polygons.corners, np.int64)
    ends = np.cumsum(sizes)
    if (sizes < 3).any():
        face = np.argmax(sizes < 3)
        raise ValueError(f"face {face} (counted from 0) has {sizes[face]} corners, but needs at least 3")
    bad = np.flatnonzero((corners < 0) | (corners >= len(polygons.vertices)))
    if len(bad):
        raise ValueError(
            f"face {np.searchsorted(ends, bad[0], side='right')} uses vertex {corners[bad[0]]} "
            f"(both counted from 0), but the file has {len(polygons.vertices)} vertices"
        )
    # Each corner but a polygon's first two closes one triangle.
    firsts = np.repeat(ends - sizes, sizes)
    lasts = np.flatnonzero(np.arange(len(corners)) - firsts >= 2)
    return corners[np.stack([firsts[lasts], lasts - 1, lasts], axis=1)].astype(np.int32)
