"""Edges between nearby points, for point clouds and event streams. They are searched in float64."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from tf_spline.data.checks import check_finite, numbers
from tf_spline.data.graph import Graph
from tf_spline.ops import events as event_ops
from tf_spline.ops import mode, search
from tf_spline.ops.arguments import per_axis, whole_number

Scale = float | Sequence[float]

_MAX_QUEUE_REACH = 24  # pixels. The queues' time grows with its square, and the k-d tree's does not.


def knn_edges(points: ArrayLike, k: int, scale: Scale = 1.0, time_axis: int | None = None) -> np.ndarray:
    """Returns an edge to each point from each of its `k` nearest others, or from as many as there are.

    Ties go to the smaller index.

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
    return _Points(points, scale).edges(whole_number("k", k, 1), math.inf, time_axis)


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
        max_neighbors: if given, a point keeps only this many, the nearest. Ties go to the smaller index.

    Returns:
        int32 rows `(source, target)`, sorted by target and then by source.
    """
    return _Points(points, scale).radius_edges(radius, max_neighbors, time_axis)


def event_graph(
    events: ArrayLike, radius: float, max_neighbors: int | None = 16, scale: Scale = 1.0, **fields: Any
) -> Graph:
    """Returns the graph of an event stream, with edges to each event from the nearest earlier ones.

    Its `positions` are the scaled events, with the time counted from the first. Its `pseudo` is what
    `Cartesian(max_value=radius)` would give, but taken before rounding to float32, so it stays exact however
    long the stream is. Integer rows `(x, y, t)` that are sorted by time take the much faster search of
    `tf_spline.layers.EventGraph`.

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
    points = _Points(events, scale)
    if found := points.from_pixel_queues(radius, max_neighbors):
        edges, pseudo = found
    else:
        edges = points.radius_edges(radius, max_neighbors, time_axis=-1)
        pseudo = points.offsets(*edges.T) / (2 * radius) + 0.5
    times = points.scaled[:, -1].astype(np.float32)  # `Graph` would refuse to round a long stream's times.
    positions = np.column_stack([points.given[:, :-1] * points.factors[:-1], times])
    return Graph(edges, positions=positions, pseudo=pseudo, **fields)


class _Points:
    """Validated points, as they were `given`, and `scaled` in float64 with each axis starting at 0."""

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

    def radius_edges(self, radius: float, max_neighbors: int | None, time_axis: int | None) -> np.ndarray:
        return self.edges(_checked_limit(radius, max_neighbors), radius, time_axis)

    def from_pixel_queues(self, radius: float, max_neighbors: int | None) -> list[np.ndarray] | None:
        """An event graph's edges and pseudo-coordinates, or None if these points need the k-d tree."""
        k, given = _checked_limit(radius, max_neighbors), self.given
        are_events = given.dtype.kind in "iu" and given.shape[1] == 3 and given.max(initial=0) < 2**63
        if not are_events or k is None or radius > _MAX_QUEUE_REACH * self.factors[:2].min():
            return None
        try:
            with _eagerly_on_cpu():
                found = event_ops.event_graph(given, [len(given)], radius, k, self.factors.tolist())
                return [each.numpy() for each in found]
        except (
            tf.errors.InvalidArgumentError
        ):  # They are unsorted, or past a limit that the tree does not have.
            return None

    def edges(self, k: int | None, radius: float, time_axis: int | None) -> np.ndarray:
        count, axes = self.scaled.shape
        if time_axis is not None:
            if time_axis not in range(-axes, axes):
                raise ValueError(
                    f"`time_axis` must be one of the points' {axes} axes. Received: {time_axis!r}"
                )
            time_axis = int(time_axis) % axes
        try:
            with _eagerly_on_cpu():
                return search.neighbors(self.scaled, [count], k, radius, time_axis=time_axis).numpy()
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(re.sub(r"\{\{.*?\}\} | \[Op:.*", "", error.message)) from None


def _checked_limit(radius: float, max_neighbors: int | None) -> int | None:
    if not 0 < radius < math.inf:
        raise ValueError(f"`radius` must be positive and finite. Received: {radius}")
    return None if max_neighbors is None else whole_number("max_neighbors", max_neighbors, 1)


@contextlib.contextmanager
def _eagerly_on_cpu() -> Iterator[None]:
    """Ops give arrays within the block, even while a model is being traced or exported."""
    with tf.init_scope(), tf.device("CPU"), mode.portable_forms(False):
        yield
