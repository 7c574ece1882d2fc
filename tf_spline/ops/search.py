"""Nearest-neighbour search and farthest-point sampling within each graph of a batch."""

import math

import numpy as np
import tensorflow as tf

from tf_spline.ops import mode
from tf_spline.ops.arguments import as_floats, as_indices
from tf_spline.ops.library import native
from tf_spline.ops.portable import search as portable

tf.no_gradient("TfSplineNeighbors")
tf.no_gradient("TfSplineFarthestPoints")


def neighbors(
    positions: tf.Tensor,
    node_counts: tf.Tensor,
    k: int | None,
    radius: float = math.inf,
    queries: tf.Tensor | None = None,
    query_counts: tf.Tensor | None = None,
    time_axis: int | None = None,
) -> tf.Tensor:
    """Returns an edge to each query from each of its nearest points. Ties go to the smaller index.

    Args:
        positions: `[N, P]`.
        node_counts: `[G]`.
        k: the most neighbours of a query, or None for no limit.
        radius: the largest distance, inclusive.
        queries: `[Q, P]`. By default each point is a query, and is not its own neighbour.
        query_counts: `[G]`, with `queries`.
        time_axis: if given, only points that are strictly earlier on this axis, which counts from 0.

    Returns:
        int32 rows `(point, query)`, sorted by query and then by point.
    """
    points = _cloud(positions, node_counts)
    search = portable.neighbors if mode.is_portable() else native.tf_spline_neighbors
    return search(
        *points,
        *(points if queries is None else _cloud(queries, query_counts)),
        squared_radius(radius, points[0].dtype),
        k=tf.int32.max if k is None else min(k, tf.int32.max),
        bipartite=queries is not None,
        time_axis=-1 if time_axis is None else time_axis,
    )


def farthest_points(
    positions: tf.Tensor, node_counts: tf.Tensor, sample_counts: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Samples each graph, starting farthest from its centroid. Ties go to the smaller index.

    Returns:
        The samples' node ids `[M]`, in the order of their choice, and the number of each node's nearest
        sample `[N]`.
    """
    sample = portable.farthest_points if mode.is_portable() else native.tf_spline_farthest_points
    counts = tf.cast(as_indices("`sample_counts`", sample_counts), tf.int64)
    samples, cluster = sample(*_cloud(positions, node_counts), counts)
    return samples, cluster


def _cloud(positions: tf.Tensor, node_counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return as_floats(positions), tf.cast(as_indices("`node_counts`", node_counts), tf.int64)


def squared_radius(radius: float, dtype: tf.DType) -> tf.Tensor:
    """The largest number whose square root rounds to at most `radius`: the square, or the next one up."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = dtype.as_numpy_dtype(radius)
        square = rounded * rounded
        above = np.nextafter(square, dtype.as_numpy_dtype(math.inf))
    return tf.constant(above if np.sqrt(above) <= rounded else square, dtype)
