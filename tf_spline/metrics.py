"""How far predicted correspondences are from the true ones, measured along the surface."""

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import node_ids, numbers
from tf_spline.data.edges import undirected_edges
from tf_spline.data.shortest_paths import path_lengths
from tf_spline.data.surfaces import checked_mesh, face_areas, total_area
from tf_spline.extras import needs_extra


def geodesic_errors(
    vertices: ArrayLike, faces: ArrayLike, predicted: ArrayLike, true: ArrayLike | None = None
) -> np.ndarray:
    """Returns the distance along a surface from each predicted vertex to the true one, over `sqrt(area)`.

    A path runs along edges, or straight across two triangles that share one. So a distance is never too
    short, and on a square grid at most 8.3% too long. Only wrong matches start a search, which covers little
    more than their distance. It needs SciPy.

    Example:

    >>> square = [[0, 0, 0], [2, 0, 0], [2, 2, 0], [0, 2, 0]], [[0, 1, 2], [0, 2, 3]]
    >>> tf_spline.metrics.geodesic_errors(*square, predicted=[0, 3, 1, 3]).round(3).tolist()
    [0.0, 1.414, 1.0, 0.0]

    Args:
        vertices, faces: the reference surface, `[V, 3]` and `[F, 3]`.
        predicted: vertex numbers of any shape. Pass many meshes' at once, since they share the searches.
        true: vertex numbers that broadcast to `predicted`. By default, each one's index on the last axis.

    Returns:
        Errors shaped like `predicted`. One between parts of the surface that do not touch is infinite.
    """
    with needs_extra("graphs"):
        from scipy.sparse import csr_array

    points, triangles = checked_mesh(vertices, faces)
    area = total_area(face_areas(points, triangles))
    ends = _vertex_numbers("predicted", predicted, len(points))
    starts = _vertex_numbers("true", np.arange(ends.shape[-1]) if true is None else true, len(points))
    starts = np.broadcast_to(starts, ends.shape)

    pairs, lengths = _steps(points, triangles)
    steps = csr_array((lengths, tuple(pairs.T)), shape=(len(points), len(points)))
    errors, is_wrong = np.zeros(ends.shape), ends != starts
    errors[is_wrong] = path_lengths(steps, points, starts[is_wrong], ends[is_wrong]) / np.sqrt(area)
    return errors


def geodesic_curve(errors: ArrayLike, radii: ArrayLike) -> np.ndarray:
    """Returns, for each radius, the share of `errors` that are at most that large.

    Example:

    >>> tf_spline.metrics.geodesic_curve([0.0, 0.0, 0.01, 0.3], radii=[0, 0.05]).tolist()
    [0.5, 0.75]
    """
    ordered = np.sort(numbers("errors", errors), axis=None)
    if ordered.size == 0:
        raise ValueError("`errors` must hold at least one value. Received none.")
    return np.searchsorted(ordered, np.asarray(radii), side="right") / ordered.size


def _vertex_numbers(name: str, value: ArrayLike, count: int) -> np.ndarray:
    array = np.atleast_1d(numbers(name, value))
    return node_ids(name, array.reshape(-1, 1), width=1, num_nodes=count).reshape(array.shape)


def _steps(points: np.ndarray, triangles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the straight steps along the surface, each once in each direction, and their lengths."""
    corners = triangles[:, [0, 1, 2, 1, 2, 0, 2, 0, 1]].reshape(-1, 3)  # A side, and the corner opposite.
    edges = undirected_edges(corners[:, :2])
    shortcuts, spans = _shortcuts(points, corners)
    pairs = np.concatenate([edges, shortcuts, shortcuts[:, ::-1]])
    lengths = np.concatenate(
        [np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1), spans, spans]
    )
    # A sparse matrix would add up repeated steps, so only the shortest of them stays.
    order = np.argsort(lengths)
    kept = order[np.unique(pairs[order].astype(np.int64) @ [1 << 32, 1], return_index=True)[1]]
    return pairs[kept], lengths[kept]


def _shortcuts(points: np.ndarray, corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Unfolds each pair of adjacent triangles, and joins their tips if that line crosses the common side."""
    sides = np.sort(corners[:, :2], axis=1)
    order = np.lexsort(sides.T)
    sides, tips = sides[order], corners[order, 2]
    twins = np.flatnonzero((sides[:-1] == sides[1:]).all(axis=1))
    tips = np.stack([tips[twins], tips[twins + 1]])
    start, stop = points[sides[twins].T]
    # The tips' coordinates along the side and across it, times the side's length.
    along = np.sum((points[tips] - start) * (stop - start), axis=2)
    away = np.linalg.norm(np.cross(points[tips] - start, stop - start), axis=2)
    squared, apart = np.sum((stop - start) ** 2, axis=1), away.sum(axis=0)
    crossing = along[0] * away[1] + along[1] * away[0]  # Where the line meets the side, times `apart`.
    crosses = (crossing > 0) & (crossing < squared * apart)
    return tips.T[crosses], np.hypot(along[0] - along[1], apart)[crosses] / np.sqrt(squared[crosses])
