"""Meshes and point clouds of any supported format, as checked vertices and triangles."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tf_spline.io import bounded
from tf_spline.io.cloud_las import read_las
from tf_spline.io.cloud_pcd import read_pcd
from tf_spline.io.cloud_xyz import read_xyz
from tf_spline.io.mesh_brain import is_freesurfer, read_freesurfer, read_gifti
from tf_spline.io.mesh_elements import MAX_FILE_BYTES, Lists, Polygons
from tf_spline.io.mesh_gltf import read_gltf
from tf_spline.io.mesh_obj import read_obj
from tf_spline.io.mesh_off import read_off
from tf_spline.io.mesh_ply import read_ply
from tf_spline.io.mesh_stl import read_stl
from tf_spline.io.mesh_text import ranges
from tf_spline.io.mesh_vtk import read_vtk
from tf_spline.io.shape import Shape, pop_colors, pop_normals

_FREESURFER_SUFFIXES = (".pial", ".white", ".inflated", ".smoothwm", ".sphere", ".midthickness", ".surf")
_HEMISPHERE_SUFFIXES = (".orig", ".reg")  # FreeSurfer's too, but only after `lh.` or `rh.`.
_READERS: dict[str, Callable[[Path], Polygons]] = {
    ".ply": read_ply,
    ".obj": read_obj,
    ".off": read_off,
    ".stl": read_stl,
    **dict.fromkeys((".gltf", ".glb"), read_gltf),
    **dict.fromkeys((".vtk", ".vtp", ".vtu"), read_vtk),
    **dict.fromkeys((".gii", ".gii.gz"), read_gifti),
    **dict.fromkeys(_FREESURFER_SUFFIXES + _HEMISPHERE_SUFFIXES, read_freesurfer),
    ".pcd": read_pcd,
    **dict.fromkeys((".las", ".laz"), read_las),
    **dict.fromkeys((".xyz", ".xyzn", ".xyzrgb", ".pts"), read_xyz),
}
MESH_SUFFIXES = tuple(_READERS)
# Read as clouds when named, but not listed, since labels and tables have these suffixes too.
_TABLE_SUFFIXES = (".txt", ".csv", ".tsv", ".asc")


def read_mesh(path: str | os.PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Reads a mesh or a point cloud, keeping the number and the order of its vertices.

    It reads PLY, OBJ, OFF, FreeSurfer, GIFTI and XYZ, and with the `mesh` extra STL, glTF, VTK, PCD and LAS.

    Labels go by vertex number, so vertices are not merged, split or dropped. The exceptions are an STL
    file's coincident corners, which are merged, and the NaN points of a PCD file, which are dropped.
    A polygon becomes a fan of triangles around its first corner. A face of fewer than three is skipped.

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
    with bounded.errors_naming(path):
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
    with bounded.errors_naming(path):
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
    if name.endswith(_HEMISPHERE_SUFFIXES):
        return "lh." in name or "rh." in name
    is_gifti_data = name.removesuffix(".gz").endswith((".label.gii", ".func.gii", ".shape.gii", ".time.gii"))
    return name.endswith(MESH_SUFFIXES) and not name.startswith(".") and not is_gifti_data


def _read_polygons(path: Path) -> Polygons:
    reader = _reader(path)
    if bounded.file_size(path, MAX_FILE_BYTES) == 0:
        raise ValueError("the file is empty")
    return reader(path)


def _reader(path: Path) -> Callable[[Path], Polygons]:
    for suffix, reader in (_READERS | dict.fromkeys(_TABLE_SUFFIXES, read_xyz)).items():
        if path.name.lower().endswith(suffix):
            return reader
    if path.is_file() and is_freesurfer(path):  # Its names are free, as in lh.pial.T1.
        return read_freesurfer
    raise ValueError(f"a mesh file's name must end in one of {', '.join(MESH_SUFFIXES)}")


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
