"""Edges between nearby points, for point clouds and event streams. The searches are SciPy's k-d tree."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.edges import MAX_BUILT_EDGES, check_edge_count, sorted_edges
from tf_spline.data.graph import Graph, check_finite, numbers
from tf_spline.data.nearest import nearest, nearest_earlier
from tf_spline.extras import needs_extra
from tf_spline.ops.arguments import per_axis, whole_number

Scale = float | Sequence[float]
_MODEST_CAP = 64
_SAMPLE_EVERY, _BATCH = 64, 64


def knn_edges(points: ArrayLike, k: int, scale: Scale = 1.0, time_axis: int | None = None) -> np.ndarray:
    """Returns an edge to each point from each of its `k` nearest others, or from as many as there are.

    Example:

    >>> tf_spline.data.knn_edges([[0.0], [1.0], [3.0]], k=1).tolist()
    [[1, 0], [0, 1], [1, 2]]

    Args:
        points: `[N, P]`. Integers, such as timestamps in nanoseconds, keep their precision.
        k: neighbours per point.
        scale: multiplies the axes before distances are measured: one value, or one per axis.
        time_axis: if given, a point's neighbours are chosen among those strictly earlier on this axis.

    Returns:
        int32 rows `(source, target)`, sorted by target and then by source. Pass them to `undirected_edges`
        to have each in both directions.
    """
    return _edges(_Points(points, scale), whole_number("k", k, 1), math.inf, time_axis)


def radius_edges(
    points: ArrayLike,
    radius: float,
    max_neighbors: int | None = None,
    scale: Scale = 1.0,
    time_axis: int | None = None,
) -> np.ndarray:
    """Returns an edge to each point from each other that is at most `radius` away.

    Example:

    >>> tf_spline.data.radius_edges([[0.0], [1.0], [3.0]], radius=1.5).tolist()
    [[1, 0], [0, 1]]

    Args:
        points, scale, time_axis: as for `knn_edges`.
        radius: in the units of the scaled points.
        max_neighbors: if given, a point keeps only this many, the nearest. This also bounds the memory.

    Returns:
        int32 rows `(source, target)`, sorted by target and then by source.
    """
    if not 0 < radius < math.inf:
        raise ValueError(f"`radius` must be positive and finite. Received: {radius}")
    cap = None if max_neighbors is None else whole_number("max_neighbors", max_neighbors, 1)
    return _edges(_Points(points, scale), cap, radius, time_axis)


def event_graph(
    events: ArrayLike, radius: float, max_neighbors: int | None = 16, scale: Scale = 1.0, **fields: Any
) -> Graph:
    """Returns the graph of an event stream, in which each event hears from the nearest earlier ones.

    Its `positions` are the scaled events, with the time counted from the first. Its `pseudo` is what
    `Cartesian(max_value=radius)` would give, but taken before rounding to float32, so it stays exact however
    long the stream is.

    Example:

    >>> events = np.array([[3, 4, 0], [3, 5, 2000]]) + [0, 0, 1_700_000_000_000_000_000]
    >>> graph = tf_spline.data.event_graph(events, radius=4, scale=[1, 1, 1e-3], x=[[1], [-1]])
    >>> graph.edges.tolist(), graph.pseudo.tolist()
    ([[0, 1]], [[0.5, 0.375, 0.25]])

    Args:
        events: `[N, P]`, in any order, with the time in the last column.
        radius, max_neighbors, scale: as for `radius_edges`.
        fields: `x`, `label`, `node_labels` and `mask`, as for `Graph`.
    """
    edges = radius_edges(events, radius, max_neighbors, scale, time_axis=-1)
    points = _Points(events, scale)
    pseudo = points.offsets(*edges.T) / (2 * radius) + 0.5
    times = points.scaled[:, -1].astype(np.float32)  # `Graph` would refuse to round those of a long stream.
    positions = np.column_stack([points.given[:, :-1] * points.factors[:-1], times])
    return Graph(edges, positions=positions, pseudo=pseudo, **fields)


class _Points:
    """Checked points, as they were `given`, and `scaled` in float64 with each axis starting at 0."""

    def __init__(self, points: ArrayLike, scale: Scale) -> None:
        self.given = given = numbers("points", points)
        if given.ndim != 2 or given.shape[1] == 0:
            raise ValueError(f"`points` must have shape [N, P]. Received shape {given.shape}.")
        check_finite("points", given)
        self.factors = factors = np.array(per_axis("scale", scale, given.shape[1]), float)
        if not np.all((factors > 0) & np.isfinite(factors)):
            raise ValueError(f"`scale` must be positive and finite. Received: {scale}")
        # Integers are subtracted before they are rounded. In uint64, that is right for any signs.
        wide = np.float64 if given.dtype.kind == "f" else np.uint64
        origin = given.min(axis=0).astype(wide) if len(given) else wide(0)
        self.scaled = (given.astype(wide) - origin) * factors

    def offsets(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return self.scaled.take(sources, axis=0) - self.scaled.take(targets, axis=0)


def _edges(points: _Points, cap: int | None, radius: float, time_axis: int | None) -> np.ndarray:
    with needs_extra("graphs"):
        from scipy.spatial import KDTree

    scaled, (count, axes) = points.scaled, points.given.shape
    if time_axis is not None and time_axis not in range(-axes, axes):
        raise ValueError(f"`time_axis` must be one of the points' {axes} axes. Received: {time_axis!r}")
    if count < 2:
        return np.zeros((0, 2), np.int32)
    # SciPy's searches round differently at the radius, so all go a little further, and one test decides.
    reach = radius * (1 + 1e-12)
    if cap is None:
        tree = KDTree(scaled)
        if count * count > MAX_BUILT_EDGES:
            _check_density(tree, radius)
        pairs = tree.query_pairs(reach, output_type="ndarray")
        sources, targets = np.concatenate([pairs, pairs[:, ::-1]]).T
        if time_axis is not None:
            is_earlier = points.given[sources, time_axis] < points.given[targets, time_axis]
            sources, targets = sources[is_earlier], targets[is_earlier]
    else:
        cap = min(cap, count - 1)
        if cap > _MODEST_CAP and radius < math.inf:  # The table has `cap` columns, whether needed or not.
            cap = _columns_needed(KDTree(scaled), reach, cap)
        check_edge_count(count * cap, f"{cap:,} neighbours for each of {count:,} points")
        table = (
            nearest(scaled, cap, reach)
            if time_axis is None
            else nearest_earlier(scaled, cap, reach, time_axis)
        )
        targets, sources = np.nonzero(table >= 0)[0], table[table >= 0]
    if radius < math.inf:
        is_within = np.linalg.norm(points.offsets(sources, targets), axis=1) <= radius
        sources, targets = sources[is_within], targets[is_within]
    return sorted_edges(sources, targets)


def _neighbour_counts(tree: Any, points: np.ndarray, radius: float) -> Iterator[np.ndarray]:
    """A few at a time, so that the caller can stop once it knows enough. Each point counts itself."""
    for start in range(0, len(points), _BATCH):
        yield tree.query_ball_point(points[start : start + _BATCH], radius, return_length=True)


def _check_density(tree: Any, radius: float) -> None:
    """Estimates the number of edges from a sample, since counting all takes as long as finding them."""
    sample = tree.data[np.random.default_rng(0).integers(tree.n, size=tree.n // _SAMPLE_EVERY)]
    edges = 0
    for counts in _neighbour_counts(tree, sample, radius):
        edges += int((counts - 1).sum()) * _SAMPLE_EVERY
        if edges > MAX_BUILT_EDGES:
            raise ValueError(
                f"radius={radius} would give these {tree.n:,} points more edges than the limit of "
                f"{MAX_BUILT_EDGES:,}. Lower it, or set `max_neighbors`."
            )


def _columns_needed(tree: Any, radius: float, cap: int) -> int:
    most = 1
    for counts in _neighbour_counts(tree, tree.data, radius):
        most = max(most, int(counts.max()))
        if most >= cap:
            return cap
    return most
