"""Writes meshes and point clouds, with predictions and colours, as binary PLY."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import numbers
from tf_spline.data.surfaces import checked_mesh
from tf_spline.io.mesh_ply import C_TYPES
from tf_spline.storage import atomic_write

_TYPE_NAMES = {sized: name for name, sized in C_TYPES.items()}
_NAME = re.compile(r"[^\s#\x00-\x1f]+")  # Anything else would change the header's meaning.

Column = tuple[str, np.ndarray]


def write_ply(
    path: str | os.PathLike,
    vertices: ArrayLike,
    faces: ArrayLike | None = None,
    *,
    normals: ArrayLike | None = None,
    colors: ArrayLike | None = None,
    face_colors: ArrayLike | None = None,
    vertex_properties: Mapping[str, ArrayLike] | None = None,
    face_properties: Mapping[str, ArrayLike] | None = None,
) -> None:
    """Writes a mesh or a point cloud as a binary PLY file, atomically.

    Positions are stored exactly: as float32 if that loses nothing, and otherwise as float64.

    Example:

    >>> path, labels = Path(tempfile.mkdtemp()) / "parts.ply", [0, 0, 1]
    >>> colors, faces = tf_spline.io.label_colors(labels), [[0, 1, 2]]
    >>> tf_spline.io.write_ply(path, np.eye(3), faces, colors=colors, vertex_properties={"label": labels})
    >>> tf_spline.io.read_shape(path).labels.tolist()
    [0, 0, 1]

    Args:
        path: the file, which is replaced if it exists.
        vertices: `[N, 3]` positions.
        faces: `[F, 3]` vertex numbers, or None for a point cloud.
        normals: `[N, 3]`.
        colors: `[N, 3]` red, green and blue: integers from 0 to 255, or floats from 0 to 1.
        face_colors: `[F, 3]`, likewise.
        vertex_properties: numbers by name, each `[N]`. A table `[N, C]` becomes `name_0`, `name_1` and so on.
        face_properties: likewise, with `F` rows.
    """
    points, triangles = checked_mesh(vertices, faces)
    with np.errstate(over="ignore"):
        rounded = points.astype(np.float32)
    vertex_columns = [
        *zip("xyz", (rounded if np.array_equal(rounded, points) else points).T, strict=True),
        *_normal_columns(normals, len(points)),
        *_color_columns("colors", colors, len(points)),
        *_property_columns(vertex_properties or {}, len(points)),
    ]
    face_columns = [
        *_color_columns("face_colors", face_colors, len(triangles)),
        *_property_columns(face_properties or {}, len(triangles)),
    ]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(points)}"]
    header += _declarations(vertex_columns)
    tables = [_rows(vertex_columns)]
    if len(triangles):
        header += [f"element face {len(triangles)}", "property list uchar int vertex_indices"]
        header += _declarations(face_columns)
        sizes = np.full(len(triangles), 3, np.uint8)
        tables.append(_rows([("corner count", sizes), ("vertex_indices", triangles), *face_columns]))
    with atomic_write(Path(path)) as draft, draft.open("wb") as file:
        file.write("\n".join([*header, "end_header\n"]).encode())
        for table in tables:
            file.write(table.data)


def _triples(name: str, value: ArrayLike, count: int) -> np.ndarray:
    array = numbers(name, value)
    if array.shape != (count, 3):
        raise ValueError(f"`{name}` must have shape [{count}, 3]. Received shape {array.shape}.")
    return array


def _normal_columns(normals: ArrayLike | None, count: int) -> Iterator[Column]:
    if normals is not None:
        yield from zip(
            ("nx", "ny", "nz"), _triples("normals", normals, count).astype(np.float32).T, strict=True
        )


def _color_columns(name: str, colors: ArrayLike | None, count: int) -> Iterator[Column]:
    if colors is None:
        return
    array = _triples(name, colors, count)
    white = 1 if array.dtype.kind == "f" else 255
    if not ((array >= 0) & (array <= white)).all():
        raise ValueError(
            f"`{name}` must be integers from 0 to 255, or floats from 0 to 1. "
            f"Received {array.dtype} from {array.min()} to {array.max()}."
        )
    yield from zip(("red", "green", "blue"), np.rint(array * (255 / white)).astype(np.uint8).T, strict=True)


def _property_columns(properties: Mapping[str, ArrayLike], count: int) -> Iterator[Column]:
    for name, value in properties.items():
        if not _NAME.fullmatch(name):
            raise ValueError(f"A PLY property's name must be one word, without '#'. Received: {name!r}")
        array = _storable(name, numbers(name, value))
        if array.ndim not in (1, 2) or len(array) != count:
            raise ValueError(f"`{name}` must have shape [{count}] or [{count}, C]. Received {array.shape}.")
        if array.ndim == 1:
            yield name, array
        else:
            yield from ((f"{name}_{number}", column) for number, column in enumerate(array.T))


def _storable(name: str, array: np.ndarray) -> np.ndarray:
    """Converts to one of the types that all PLY readers know, none of which is a 64-bit integer."""
    if array.dtype.name in _TYPE_NAMES:
        return array
    if array.dtype.kind == "f":
        return array.astype(np.float32 if array.itemsize < 4 else np.float64)
    peak = max(-int(array.min(initial=0)), int(array.max(initial=0)))
    if peak > 2**53:
        raise ValueError(f"PLY stores integers exactly only up to 2**53, but `{name}` reaches {peak}.")
    return array.astype(np.uint8 if array.dtype == bool else np.int32 if peak < 2**31 else np.float64)


def _declarations(columns: list[Column]) -> list[str]:
    return [f"property {_TYPE_NAMES[values.dtype.name]} {name}" for name, values in columns]


def _rows(columns: list[Column]) -> np.ndarray:
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        raise ValueError(f"The PLY property {max(names, key=names.count)!r} is given twice.")
    dtype = [(name, values.dtype.newbyteorder("<"), values.shape[1:]) for name, values in columns]
    return np.rec.fromarrays([values for _, values in columns], dtype=dtype)
