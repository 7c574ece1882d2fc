"""A mesh or point cloud with its attributes, and the names under which files store those."""

import dataclasses
import re

import numpy as np

from tf_spline.io.mesh_elements import Properties

# In order of preference, and as `_plain_name` spells them. One name is a table, and three are its columns.
_NORMAL_NAMES = ("nx ny nz", "normalx normaly normalz", "normals", "normal")
_COLOR_NAMES = ("red green blue", "r g b", "diffusered diffusegreen diffuseblue", "colors", "rgb", "rgba")
_LABEL_NAMES = ("label", "labels", "class", "classification", "part", "seg", "segment", "segmentation")


@dataclasses.dataclass(frozen=True, eq=False)
class Shape:
    """A mesh or a point cloud, with all that its file stores for each vertex and face.

    Attributes:
        vertices: `[N, 3]` float64 positions.
        faces: `[F, 3]` int32 triangles. A point cloud has none.
        normals: `[N, 3]` float32, or None. They are as stored, but zero where they were not finite.
        colors: `[N, 3]` uint8 red, green and blue, or None.
        vertex_properties: all other values of the vertices by name, each `[N]` or `[N, C]`.
        face_properties: those of the triangles, each `[F]` or `[F, C]`.
        polygon_index: `[F]` int32, the number of the file's face that each triangle is part of. With one
            label for each of the file's faces, `labels[polygon_index]` has one for each triangle.
        num_polygons: the number of faces in the file.
    """

    vertices: np.ndarray
    faces: np.ndarray
    normals: np.ndarray | None
    colors: np.ndarray | None
    vertex_properties: Properties
    face_properties: Properties
    polygon_index: np.ndarray
    num_polygons: int

    @property
    def labels(self) -> np.ndarray | None:
        """The `[N]` int64 labels of the vertices, or None.

        They are the property named `label`, `labels`, `class`, `classification`, `part`, `seg`, `segment` or
        `segmentation`, in any letter case. If it holds other than integers, this raises `ValueError`.
        """
        return _labels(self.vertex_properties)

    @property
    def face_labels(self) -> np.ndarray | None:
        """The `[F]` int64 labels of the triangles, or None. They are found as `labels` are."""
        return _labels(self.face_properties)


def pop_normals(properties: Properties) -> np.ndarray | None:
    if (stored := _pop_triples(properties, _NORMAL_NAMES)) is None:
        return None
    is_finite = (np.abs(stored.astype(np.float64)) <= np.finfo(np.float32).max).all(axis=1, keepdims=True)
    return np.where(is_finite, stored, 0).astype(np.float32)


def pop_colors(properties: Properties) -> np.ndarray | None:
    """Files store colours from 0 to 1, to 255 or to 65,535, and often not as their types suggest."""
    if (stored := _pop_triples(properties, _COLOR_NAMES)) is None:
        return None
    values = np.nan_to_num(stored.astype(np.float64), posinf=0, neginf=0)
    peak = values.max(initial=0)
    white = 1 if stored.dtype.kind == "f" and peak < 2 else 255 if peak < 256 else 65_535
    return np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8)


def _pop_triples(properties: Properties, candidates: tuple[str, ...]) -> np.ndarray | None:
    names = {_plain_name(name): name for name in properties}
    for wanted in map(str.split, candidates):
        if all(each in names for each in wanted):
            table = np.column_stack([properties[names[each]] for each in wanted])
            if table.shape[1] in (3, 4) and table.dtype.kind in "iuf":
                for each in wanted:
                    del properties[names[each]]
                return table[:, :3]
    return None


def _labels(properties: Properties) -> np.ndarray | None:
    names = {_plain_name(name): name for name, values in properties.items() if values.ndim == 1}
    name = next((names[each] for each in _LABEL_NAMES if each in names), None)
    if name is None:
        return None
    values = properties[name]
    if values.dtype.kind not in "biuf":
        raise ValueError(
            f"The property {name!r} must hold integer labels, but holds text such as {values[0]!r}."
        )
    if values.dtype.kind == "f":
        is_integer = (values == np.rint(values)) & (np.abs(values.astype(np.float64)) <= 2**53)
        if not is_integer.all():
            row = np.argmin(is_integer)
            raise ValueError(
                f"The property {name!r} must hold integer labels, but row {row} is {values[row]}."
            )
    return values.astype(np.int64)


def _plain_name(name: str) -> str:
    """Lower case, without separators or the prefix that CloudCompare gives to its fields."""
    return re.sub(r"^scalar_|[\s_]", "", name.lower())
