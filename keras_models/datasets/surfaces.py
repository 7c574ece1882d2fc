"""Turns a mesh or a point cloud into a bounded pool of points on its surface.

The pool is all that the networks on shapes see. So a mesh's triangulation, winding, seams and normals make no
difference, and neither does its size beyond the time to read it.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

import tf_spline
from tf_spline.io import Shape
from tf_spline.ops import search

_MIN_POINTS = 8
_MAX_OVERSAMPLING = 8  # A larger cloud is thinned at random to this many times the pool, and then evenly.
_NEIGHBORS = 6
# An outlier's neighbours are this many times as far as is typical, and at this share of the cloud's radius.
_OUTLIER_SPACINGS, _OUTLIER_RADII = 4, 0.15


class Labels(NamedTuple):
    """An integer for each vertex, or for each face of the file. A negative one means unlabelled."""

    values: np.ndarray
    per_face: bool = False


class Pool(NamedTuple):
    """Points in random order, with mean 0 and mean squared norm 1, and their labels, if any."""

    points: np.ndarray
    labels: np.ndarray | None
    centre: np.ndarray
    radius: float

    def normalize(self, positions: np.ndarray) -> np.ndarray:
        """From the file's coordinates to the pool's."""
        return (positions - self.centre) / self.radius


def read_surface(file: Path) -> Shape:
    """Reads a mesh with some area, or a cloud with enough points."""
    shape = tf_spline.io.read_shape(file)
    if len(shape.faces):
        if not 0 < (area := tf_spline.data.vertex_areas(shape.vertices, shape.faces).sum()) < np.inf:
            raise ValueError(f"{file} has no surface: the area of its {len(shape.faces):,} faces is {area}.")
    elif (count := len(_distinct(shape.vertices))) < _MIN_POINTS:
        raise ValueError(f"{file} has no faces and {count} distinct points. A cloud needs {_MIN_POINTS}.")
    return shape


def point_pool(shape: Shape, size: int, labels: Labels | None = None) -> Pool:
    """Draws `size` points of a mesh, or from half as many up to `size` of a cloud.

    The draw is seeded, and moves, rotates and scales with the shape.
    """
    rng = np.random.default_rng(0)
    if len(shape.faces):
        points, nearest, triangles = _sample(shape.vertices, shape.faces, size, rng)
        elements = shape.polygon_index[triangles] if labels and labels.per_face else nearest
    else:
        points, elements = _resample_cloud(shape.vertices, size, rng)
    centre = points.mean(axis=0)
    radius = float(np.sqrt(np.square(points - centre).sum(axis=1).mean()))
    return Pool((points - centre) / radius, labels.values[elements] if labels else None, centre, radius)


def element_positions(shape: Shape, per_face: bool) -> np.ndarray:
    """The vertices, or the centres of the file's faces."""
    if not per_face:
        return shape.vertices
    sums = np.zeros((shape.num_polygons, 3))
    np.add.at(sums, shape.polygon_index, shape.vertices[shape.faces].mean(axis=1))
    return sums / np.bincount(shape.polygon_index, minlength=len(sums)).clip(1)[:, None]


def _sample(
    vertices: np.ndarray, faces: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns points on a mesh, and the nearest corner and the triangle of each."""
    points, triangles, barycentric = tf_spline.data.sample_surface(
        vertices, faces, count, rng, return_faces=True
    )
    return points, faces[triangles, barycentric.argmax(axis=1)], triangles


def _resample_cloud(cloud: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Drops outliers, and thins or fills in the rest. Returns points, and each one's nearest row."""
    rows = rng.permutation(_distinct(cloud))[: _MAX_OVERSAMPLING * size]
    centred = cloud[rows] - np.median(cloud[rows], axis=0)
    centred /= np.median(np.linalg.norm(centred, axis=1))
    spacings = KDTree(centred).query(centred, [_NEIGHBORS])[0][:, 0]
    is_kept = spacings <= max(_OUTLIER_SPACINGS * np.median(spacings), _OUTLIER_RADII)
    rows, centred = rows[is_kept], centred[is_kept]

    if len(rows) > size:
        kept, _ = search.farthest_points(centred, np.array([len(rows)]), np.array([size]))
        rows = rng.permutation(rows[kept])
    points = cloud[rows]
    if (missing := size // 2 - len(rows)) > 0:
        # New points lie between a point and two of its neighbours, and nearest to the first.
        starts = np.arange(missing) % len(rows)
        neighbors = KDTree(centred).query(centred[starts], min(_NEIGHBORS + 1, len(rows)))[1]
        corners = np.column_stack([starts, rng.permuted(neighbors[:, 1:], axis=1)[:, :2]])
        weights = -np.sort(-rng.dirichlet(np.ones(3), missing))
        points = np.concatenate([points, np.einsum("nc,ncx->nx", weights, points[corners])])
        order = rng.permutation(len(points))
        points, rows = points[order], np.concatenate([rows, rows[starts]])[order]
    return points, rows


def _distinct(cloud: np.ndarray) -> np.ndarray:
    """The rows in which each position first occurs."""
    return np.unique(tf_spline.data.merge_vertices(cloud, [])[2], return_index=True)[1]
