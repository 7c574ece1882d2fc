"""Meshes and point clouds of any supported format, as checked vertices and triangles."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tf_spline.io import bounded
from tf_spline.io.mesh_elements import Lists, Polygons
from tf_spline.io.mesh_obj import read_obj
from tf_spline.io.mesh_off import read_off
from tf_spline.io.mesh_ply import read_ply
from tf_spline.io.mesh_text import ranges
from tf_spline.io.shape import Shape, pop_colors, pop_normals

_READERS: dict[str, Callable[[Path], Polygons]] = {".ply": read_ply, ".obj": read_obj, ".off": read_off}
MESH_SUFFIXES = tuple(_READERS)
_MAX_BYTES = 2**30


def read_mesh(path: str | os.PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Reads a mesh or a point cloud, keeping the number and the order of its vertices.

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
        ValueError: naming the file, if it is malformed, truncated or over 1 GiB, if a position is not
            finite, or if a face points past the vertices.
    """
    with _errors_naming(path):
        stored = _read_polygons(Path(path))
        return _vertices(stored.vertices), _triangles(stored.faces, len(stored.vertices))


def read_shape(path: str | os.PathLike) -> Shape:
    """Reads a file as `read_mesh` does, and also its normals, colours, labels and other properties.

    Example:

    >>> path = Path(tempfile.mkdtemp()) / "square.obj"
    >>> _ = path.write_text("v 0 0 0\\nv 1 0 0\\nv 1 1 0\\nv 0 1 0\\nvn 0 0 1\\nf 1//1 2//1 3//1 4//1\\n")
    >>> shape = tf_spline.io.read_shape(path)
    >>> shape.normals[0].tolist(), shape.colors, shape.polygon_index.tolist()
    ([0.0, 0.0, 1.0], None, [0, 0])
    """
    with _errors_naming(path):
        stored = _read_polygons(Path(path))
        vertices, faces = _vertices(stored.vertices), _triangles(stored.faces, len(stored.vertices))
        properties = stored.vertex_properties | stored.lazy_properties()
    sizes = stored.faces.sizes.astype(np.int64)
    polygon_index = np.repeat(np.arange(len(sizes), dtype=np.int32), np.maximum(sizes - 2, 0))
    normals, colors = pop_normals(properties), pop_colors(properties)
    return Shape(
        vertices,
        faces,
        normals,
        colors,
        {name: _native_copy(values) for name, values in properties.items()},
        {name: _native_copy(values[polygon_index]) for name, values in stored.face_properties.items()},
        polygon_index,
        len(sizes),
    )


def is_mesh_file(path: str | os.PathLike) -> bool:
    """Returns whether a name is that of a mesh or a point cloud, for choosing among a folder's files.

    Hidden files, and GIFTI files named as data for a surface, are not.

    Example:

    >>> [tf_spline.io.is_mesh_file(name) for name in ("cat.OBJ", "._cat.obj", "lh.label.gii", "cat.txt")]
    [True, False, False, False]
    """
    name = Path(path).name.lower()
    is_gifti_data = name.endswith((".label.gii", ".func.gii", ".shape.gii", ".time.gii"))
    return name.endswith(MESH_SUFFIXES) and not name.startswith(".") and not is_gifti_data


@contextlib.contextmanager
def _errors_naming(path: str | os.PathLike) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Cannot read {Path(path)}: {error}") from None


def _read_polygons(path: Path) -> Polygons:
    if path.suffix.lower() not in _READERS:
        raise ValueError(f"a mesh file's name must end in one of {', '.join(MESH_SUFFIXES)}")
    if bounded.file_size(path, _MAX_BYTES) == 0:
        raise ValueError("the file is empty")
    return _READERS[path.suffix.lower()](path)


def _native_copy(values: np.ndarray) -> np.ndarray:
    """The parsers return read-only views of the file, in its byte order."""
    return values.astype(values.dtype.newbyteorder("="))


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
