"""Areas, samples and seams of triangle meshes. All is computed in float64, so far coordinates are safe."""

import math
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import check_finite, node_ids, numbers
from tf_spline.data.neighbors import radius_edges
from tf_spline.data.signs import consistent_signs
from tf_spline.ops.arguments import whole_number

Seed = int | np.random.Generator | None
_MERGE_NEIGHBORS = 32  # Bounds the memory if a tolerance spans many vertices.


def vertex_areas(vertices: ArrayLike, faces: ArrayLike) -> np.ndarray:
    """Returns each vertex's share of the surface: a third of the area of each of its triangles.

    Example:

    >>> tf_spline.data.vertex_areas([[0, 0, 0], [3, 0, 0], [0, 2, 0], [9, 9, 9]], [[0, 1, 2]]).tolist()
    [1.0, 1.0, 1.0, 0.0]

    Args:
        vertices: `[N, 3]` positions.
        faces: `[F, 3]` vertex numbers.

    Returns:
        `[N]` float64 areas, which add up to the surface's. A vertex in no face has 0.
    """
    points, triangles = checked_mesh(vertices, faces)
    thirds = np.repeat(face_areas(points, triangles) / 3, 3)
    return np.bincount(triangles.ravel(), thirds, len(points)).astype(np.float64)


@overload
def sample_surface(
    vertices: ArrayLike, faces: ArrayLike, count: int, seed: Seed = ..., *, return_faces: Literal[False] = ...
) -> np.ndarray: ...
@overload
def sample_surface(
    vertices: ArrayLike, faces: ArrayLike, count: int, seed: Seed = ..., *, return_faces: Literal[True]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def sample_surface(
    vertices: ArrayLike, faces: ArrayLike, count: int, seed: Seed = None, *, return_faces: bool = False
) -> np.ndarray | tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns random points on a mesh, independent and uniform by area.

    Example:

    >>> points = tf_spline.data.sample_surface(np.eye(3), [[0, 1, 2]], count=100, seed=0)
    >>> points.shape, np.allclose(points.sum(axis=1), 1)
    ((100, 3), True)

    Args:
        vertices: `[N, 3]` positions.
        faces: `[F, 3]` vertex numbers.
        count: the number of points.
        seed: an integer or a NumPy generator. By default, each call gives other points.
        return_faces: whether to also return where each point lies, to carry labels or normals over.

    Returns:
        `[count, 3]` float64 points. With `return_faces`, also each one's face number, `[count]`, and its
        barycentric coordinates in that face, `[count, 3]`.
    """
    points, triangles = checked_mesh(vertices, faces)
    count = whole_number("count", count, 0)
    areas = face_areas(points, triangles)
    random = np.random.default_rng(seed)
    chosen = random.choice(len(areas), count, p=areas / total_area(areas))
    barycentric = random.dirichlet(np.ones(3), count)
    corners = points[triangles[chosen]]
    samples = corners[:, 0] + np.einsum("nc,ncx->nx", barycentric, corners - corners[:, :1])
    return (samples, chosen, barycentric) if return_faces else samples


def merge_vertices(
    vertices: ArrayLike, faces: ArrayLike, tolerance: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merges coincident vertices, which closes the seams that exporters cut for textures and sharp edges.

    Each group keeps its first vertex, in the original order, so a mesh without seams is unchanged. Every
    face stays, even if it collapses, so per-face labels still fit.

    Example:

    >>> vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 1, 0], [1, 0, 0], [1, 1, 0]]
    >>> merged, faces, index = tf_spline.data.merge_vertices(vertices, [[0, 1, 2], [3, 4, 5]])
    >>> len(merged), faces.tolist(), index.tolist()
    (4, [[0, 1, 2], [2, 1, 3]], [0, 1, 2, 2, 1, 3])

    Args:
        vertices: `[N, 3]` positions.
        faces: `[F, 3]` vertex numbers, or an empty list for a point cloud.
        tolerance: vertices this close also merge, transitively.

    Returns:
        `[M, 3]` float64 vertices, `[F, 3]` int32 faces, and `index [N]`, each given vertex's new number.
        So `predictions[index]` has a row for each given vertex.
    """
    points, triangles = checked_mesh(vertices, faces)
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"`tolerance` must be finite and not negative. Received: {tolerance}")
    kept, index = distinct_rows(points)
    if tolerance > 0:
        pairs = radius_edges(points[kept], tolerance, _MERGE_NEIGHBORS)
        _, groups = consistent_signs(pairs, np.ones(len(pairs)), len(kept))
        kept, index = distinct_rows(groups[index, None])
    return points[kept], index[triangles], index


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns where each distinct row first occurs, in order, and each row's number among those."""
    order = np.lexsort(rows.T)
    ordered, is_first = rows[order], np.ones(len(rows), bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    first = np.empty(len(rows), np.int64)
    first[order] = order[is_first][np.cumsum(is_first) - 1]
    is_kept = first == np.arange(len(rows))
    return np.flatnonzero(is_kept), (np.cumsum(is_kept, dtype=np.int32) - 1)[first]


def face_areas(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    return np.linalg.norm(area_vectors(points, triangles), axis=1)


def area_vectors(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Returns each triangle's normal times its area."""
    a, b, c = points[triangles.T]
    return np.cross(b - a, c - a) / 2


def total_area(areas: np.ndarray) -> float:
    if not 0 < (area := areas.sum()) < math.inf:
        raise ValueError(f"The surface needs an area. Received {len(areas)} faces of area {area}.")
    return area


def checked_points(name: str, value: ArrayLike) -> np.ndarray:
    points = numbers(name, value).astype(np.float64, copy=False)
    if points.ndim != 2 or points.shape[1] != 3:
        raise ValueError(f"`{name}` must have shape [N, 3]. Received shape {points.shape}.")
    check_finite(name, points)
    return points


def checked_mesh(vertices: ArrayLike, faces: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Returns float64 `[N, 3]` vertices and int32 `[F, 3]` faces."""
    points = checked_points("vertices", vertices)
    return points, node_ids("faces", [] if faces is None else faces, width=3, num_nodes=len(points))
