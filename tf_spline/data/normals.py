"""Unit normals of meshes and point clouds, and their orientation."""

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.neighbors import knn_edges
from tf_spline.data.signs import consistent_signs
from tf_spline.data.surfaces import area_vectors, checked_mesh, checked_points, distinct_rows
from tf_spline.ops.arguments import whole_number

_TINY = np.finfo(np.float64).tiny
_SLIVER = 1e-3  # Below this height over length, a triangle's normal may be rounding noise.
_FLAT = 1e-4  # Below this depth over width, a surface has no inside.
_MIN_WEIGHT = 1e-3  # Of a neighbour, in case all are equally far.
_NEIGHBORS_AT_ONCE = 1 << 16  # So that the temporary arrays stay in the cache.


def vertex_normals(vertices: ArrayLike, faces: ArrayLike) -> np.ndarray:
    """Returns each vertex's unit normal: the mean of its faces' normals, weighted by their angles there.

    A face's normal points to the side from which its corners run counter-clockwise. If a file's faces may
    disagree, pass them through `orient_faces` first.

    Example:

    >>> tf_spline.data.vertex_normals([[0, 0, 0], [1, 0, 0], [0, 1, 0]], [[0, 1, 2]])[0].tolist()
    [0.0, 0.0, 1.0]

    Args:
        vertices: `[N, 3]` positions.
        faces: `[F, 3]` vertex numbers.

    Returns:
        `[N, 3]` float32. A normal is zero if the vertex has no face with an area, or if its faces cancel.
    """
    points, triangles = checked_mesh(vertices, faces)
    corners = points[triangles]
    sides = np.roll(corners, -1, axis=1) - corners
    crosses = np.cross(sides[:, 0], sides[:, 1])
    doubled_areas = np.linalg.norm(crosses, axis=1, keepdims=True)
    angles = np.arctan2(doubled_areas, -_dot(sides, np.roll(sides, 1, axis=1)))
    thickness = doubled_areas / (_dot(sides, sides).max(axis=1, keepdims=True) + _TINY)
    weights = angles * np.minimum(thickness / _SLIVER, 1) ** 2
    weighted = weights[:, :, None] * (crosses / (doubled_areas + _TINY))[:, None]
    sums = _group_sums(triangles.ravel(), weighted.reshape(-1, 3), len(points))
    lengths = np.linalg.norm(sums, axis=1)
    lengths[lengths <= 1e-9 * np.bincount(triangles.ravel(), weights.ravel(), len(points))] = np.inf
    return (sums / lengths[:, None]).astype(np.float32)


def orient_faces(vertices: ArrayLike, faces: ArrayLike) -> np.ndarray:
    """Returns the faces, in their order, wound consistently and so that each connected part faces outward.

    Faces are connected through shared vertex numbers, so close any seams with `merge_vertices` first. A flat
    part keeps the winding of most of its area.

    Example:

    >>> tetrahedron = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    >>> tf_spline.data.orient_faces(tetrahedron, [[0, 1, 2], [0, 1, 3], [0, 3, 2], [1, 2, 3]]).tolist()
    [[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]]

    Args:
        vertices: `[N, 3]` positions.
        faces: `[F, 3]` vertex numbers.

    Returns:
        `[F, 3]` int32.
    """
    points, given = checked_mesh(vertices, faces)
    kept, copy_of = distinct_rows(np.sort(given, axis=1))  # Two-sided meshes have each face twice.
    triangles = given[kept]
    signs, parts = consistent_signs(*_winding_votes(triangles), len(triangles))
    vectors = area_vectors(points, triangles)
    areas = np.linalg.norm(vectors, axis=1)
    outward = _outward_signs(points[triangles].mean(axis=1), vectors * signs[:, None], areas, parts)
    is_flipped = np.where(outward, outward, np.bincount(parts, signs * areas))[parts] * signs < 0
    is_flipped = is_flipped[copy_of] ^ (_is_cyclic(given) != _is_cyclic(triangles)[copy_of])
    return np.where(is_flipped[:, None], given[:, [0, 2, 1]], given)


def estimate_normals(points: ArrayLike, k: int = 16) -> np.ndarray:
    """Returns a point cloud's unit normals, consistently oriented, and outward on closed surfaces.

    Each is that of a plane fitted to the point's neighbours. The normals rotate with the cloud, and do not
    depend on its position, its units or repeated points.

    Example:

    >>> sphere = np.random.default_rng(0).normal(size=(500, 3))
    >>> sphere /= np.linalg.norm(sphere, axis=1, keepdims=True)
    >>> normals = tf_spline.data.estimate_normals(sphere, k=16)
    >>> bool(np.sum(normals * sphere, axis=1).min() > 0.95)
    True

    Args:
        points: `[N, 3]` positions.
        k: neighbours per point. More suit a noisy cloud, and fewer one with thin parts.

    Returns:
        `[N, 3]` float32. With fewer than three distinct points, they are zero.
    """
    cloud, k = checked_points("points", points), whole_number("k", k, 2)
    kept, copy_of = distinct_rows(cloud)
    if len(kept) < 3:
        return np.zeros(cloud.shape, np.float32)
    cloud = cloud[kept] - cloud[0]
    edges = knn_edges(cloud, k + 1)  # The last neighbour only sets the radius.
    neighbors = edges[:, 0].reshape(len(cloud), -1)
    step = max(_NEIGHBORS_AT_ONCE // neighbors.shape[1], 1)
    blocks = [slice(start, start + step) for start in range(0, len(cloud), step)]
    normals, areas, votes = np.empty(cloud.shape), np.empty(len(cloud)), np.empty(neighbors.shape)
    for block in blocks:
        normals[block], areas[block] = _fit_planes(cloud[neighbors[block]] - cloud[block, None])
    for block in blocks:
        offsets = cloud[neighbors[block]] - cloud[block, None]
        votes[block] = _normal_votes(offsets, normals[block], normals[neighbors[block]])
    signs, parts = consistent_signs(edges, votes.ravel(), len(cloud))
    normals *= signs[:, None]
    outward = _outward_signs(cloud, normals * areas[:, None], areas, parts)
    if not outward.all():
        outward = np.where(outward, outward, _handedness(cloud, normals, parts))
    return (normals * outward[parts, None]).astype(np.float32)[copy_of]


def _falloff(squares: np.ndarray) -> np.ndarray:
    """Weights that vanish at the farthest neighbour, so that it does not matter how ties were broken."""
    return 1 + _MIN_WEIGHT - squares / (squares.max(axis=1, keepdims=True) + _TINY)


def _fit_planes(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns unoriented normals by weighted PCA of `[N, k, 3]` offsets, and each point's relative area."""
    squares = _dot(offsets, offsets)
    weights = _falloff(squares) ** 2
    weighted = (offsets * weights[:, :, None]).transpose(0, 2, 1)
    sums, total = weighted.sum(axis=2), 1 + weights.sum(axis=1)  # The point itself has weight 1.
    scatter = weighted @ offsets - sums[:, :, None] * sums[:, None] / total[:, None, None]
    return np.linalg.eigh(scatter).eigenvectors[:, :, 0], squares.max(axis=1)


def _normal_votes(offsets: np.ndarray, normals: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Compares each neighbour's normal with the point's own, mirrored in the plane halfway between them.

    Unlike the plain dot product, this also holds across thin parts and sharp edges. The cube
    weakens the votes of neighbours that fit badly either way.
    """
    squares = _dot(offsets, offsets)
    along = _dot(offsets, normals[:, None]) * _dot(offsets, others) / (squares + _TINY)
    return _falloff(squares) * (_dot(others, normals[:, None]) - 2 * along) ** 3


def _winding_votes(triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two faces agree if they run along their common side in opposite directions."""
    faces = np.flatnonzero((triangles != np.roll(triangles, 1, axis=1)).all(axis=1))
    starts, ends = triangles[faces].ravel().astype(np.int64), np.roll(triangles[faces], -1, axis=1).ravel()
    sides = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
    order = np.argsort(sides)
    _, firsts, counts = np.unique(sides[order], return_index=True, return_counts=True)
    twins = order[firsts[counts == 2, None] + np.arange(2)]  # A side of more faces says nothing.
    return faces[twins // 3], np.where(starts[twins[:, 0]] == ends[twins[:, 1]], 1.0, -1.0)


def _is_cyclic(triangles: np.ndarray) -> np.ndarray:
    """Whether the corners are a rotation of their ascending order."""
    return (triangles < np.roll(triangles, -1, axis=1)).sum(axis=1) == 2


def _outward_signs(
    points: np.ndarray, vectors: np.ndarray, areas: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    """Returns the sign of each part's volume by the divergence theorem, or 0 if it is flat."""
    offsets = _centred(points, areas, parts)
    volumes = np.bincount(parts, _dot(offsets, vectors))
    limits = _FLAT * np.bincount(parts, (np.linalg.norm(offsets, axis=1) + np.sqrt(areas)) * areas)
    return np.sign(volumes) * (np.abs(volumes) > limits)


def _handedness(points: np.ndarray, normals: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Picks a side for flat parts that rotates with them, from two fixed combinations of their points."""
    offsets, count = _centred(points, np.ones(len(points)), parts), int(parts.max()) + 1
    factors = np.random.default_rng(0).random((2, len(points), 1))
    first, second = (_group_sums(parts, each * offsets, count) for each in factors)
    return np.where(_dot(np.cross(first, second), _group_sums(parts, normals, count)) < 0, -1, 1)


def _centred(points: np.ndarray, weights: np.ndarray, parts: np.ndarray) -> np.ndarray:
    totals = np.bincount(parts, weights)
    centres = _group_sums(parts, points * weights[:, None], len(totals)) / (totals[:, None] + _TINY)
    return points - centres[parts]


def _group_sums(groups: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    return np.stack([np.bincount(groups, column, count) for column in vectors.T], axis=1, dtype=np.float64)


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("...x,...x->...", first, second)
