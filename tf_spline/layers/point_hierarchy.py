"""Downsampling and upsampling of point clouds, as in PointNet++ (Qi et al., 2017)."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops import arguments, graph, guards, search, segments
from tf_spline.ops.batch import checked_weights
from tf_spline.ops.clusters import Clusters
from tf_spline.ops.segments import laid_out_like, rows_first
from tf_spline.ops.shapes import columns, sizes

_ROUNDING_MARGIN = 1 - 1e-14  # 0.07 * 100 is just above 7 in floating point, and must not round up to 8.


@keras.saving.register_keras_serializable(package="tf_spline")
class FarthestPointPool(GraphLayer):
    """Keeps an evenly spread subset of each graph's nodes, and pools every node into the nearest kept one.

    The first sample is the node farthest from its graph's centroid, and each further one is the node farthest
    from all earlier samples. So, but for ties, the choice does not depend on position, rotation, scale or the
    order of the nodes. Ties go to the smaller index, and training and inference choose alike. Build the
    coarse edges with `KNNGraph` or `RadiusGraph`, and go back up with `KNNInterpolate` or `Unpool`.

    Example:

    >>> x, positions = np.array([[1.0], [5.0], [2.0], [3.0]]), np.array([[0.0], [1.0], [4.0], [6.0]])
    >>> pool = tf_spline.layers.FarthestPointPool(ratio=0.5)
    >>> x, positions, node_counts, cluster = pool([x, positions, np.array([4])])
    >>> x.numpy().tolist(), positions.numpy().tolist(), cluster.numpy().tolist()
    ([[3.0], [5.0]], [[6.0], [0.0]], [1, 1, 0, 0])

    Args:
        ratio: a graph of `n` nodes keeps `ceil(ratio * n)`. It is above 0 and at most 1.
        reduction: how a cluster's features are combined: `"max"`, `"mean"` or `"sum"`.

    Input shapes:
        `[x, positions, node_counts]`: `[N, C]` or `[B, N, C]`, `[N, P]` and `[G]`.

    Call arguments:
        `node_weights [N]` are summed over each cluster, and weight the `"mean"`, as in `GraclusPool`.

    Output shapes:
        The same three for the samples, which keep their positions and are in the order of their choice, and
        `cluster [N]`, the nearest sample of each node. Then the `node_weights`, if they were given.
    """

    input_names = ("x", "positions", "node_counts")
    takes_signals = True

    def __init__(self, ratio: float, reduction: str = "max", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.ratio = arguments.positive_number("ratio", ratio)
        if self.ratio > 1:
            raise ValueError(f"ratio may be at most 1, got {ratio!r}")
        self.reduction = arguments.one_of("reduction", reduction, ("max", "mean", "sum"))

    def call(
        self, inputs: Sequence[tf.Tensor], node_weights: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, ...]:
        x, positions = (tf.cast(each, self.full_dtype) for each in inputs[:2])
        node_counts = arguments.as_indices("`node_counts`", inputs[2])
        counts = tf.cast(node_counts, tf.float64) * (self.ratio * _ROUNDING_MARGIN)
        counts = tf.cast(tf.math.ceil(counts), tf.int32)
        samples, cluster = search.farthest_points(positions, node_counts, counts)
        coarse = graph.Coarse(
            tf.zeros((0, 2), tf.int32), segments.gather(positions, samples), counts, cluster
        )
        clusters, extras = Clusters(coarse), []
        if node_weights is not None:
            node_weights = checked_weights(node_weights, sizes(positions)[0], self.full_dtype)
            extras.append(segments.segment_sum(node_weights, cluster, clusters.count))
        x = tf.cast(clusters.reduce(x, self.reduction, node_weights), self.compute_dtype)
        return x, coarse.positions, counts, cluster, *extras

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[Shape, ...]:
        x, positions, node_counts = input_shape
        return (*x[:-2], None, x[-1]), (None, positions[1]), tuple(node_counts), (positions[0],)

    def compute_output_spec(
        self, inputs: Sequence[keras.KerasTensor], node_weights: keras.KerasTensor | None = None
    ) -> tuple:
        shapes = self.compute_output_shape([tensor.shape for tensor in inputs])
        outputs = map(keras.KerasTensor, shapes, (self.compute_dtype, self.full_dtype, "int32", "int32"))
        return *outputs, *([] if node_weights is None else [keras.KerasTensor((None,), self.full_dtype)])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"ratio": self.ratio, "reduction": self.reduction}


@keras.saving.register_keras_serializable(package="tf_spline")
class KNNInterpolate(GraphLayer):
    """Gives each node the mean of its `k` nearest coarse nodes' features, weighted by `1 / distance**2`.

    A node that coincides with a coarse node gets exactly its features, and a node whose graph has no coarse
    nodes gets zeros. Gradients reach the features and both sets of positions.

    Example:

    >>> x, coarse_positions = np.array([[0.0], [10.0]]), np.array([[0.0], [3.0]])
    >>> positions = np.array([[0.0], [1.0], [1.5]])
    >>> interpolate = tf_spline.layers.KNNInterpolate(k=2)
    >>> interpolate([x, coarse_positions, np.array([2]), positions, np.array([3])]).numpy().tolist()
    [[0.0], [2.0], [5.0]]

    Args:
        k: coarse nodes per node, with ties as in `KNNGraph`.

    Input shapes:
        `[x, coarse_positions, coarse_counts, positions, node_counts]`: `[M, C]` or `[B, M, C]`, `[M, P]`,
        `[G]`, `[N, P]` and `[G]`. The first three are as `FarthestPointPool` returns them.

    Output shape:
        `[N, C]` or `[B, N, C]`.
    """

    input_names = ("x", "coarse_positions", "coarse_counts", "positions", "node_counts")
    takes_signals = True

    def __init__(self, k: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = arguments.whole_number("k", k, 1)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        x, coarse, coarse_counts, positions, node_counts = inputs
        x, coarse, positions = (tf.cast(each, self.full_dtype) for each in (x, coarse, positions))
        rows = guards.require_shape(
            "x", rows_first(x), [sizes(coarse)[0], None, None], "a row per coarse node"
        )
        edges = search.neighbors(coarse, coarse_counts, self.k, queries=positions, query_counts=node_counts)
        (sources, targets), nodes = columns(edges), sizes(positions)[0]
        offsets = segments.gather(coarse, sources) - segments.gather(positions, targets)
        weights = _inverse_square_weights(offsets, targets, nodes)
        weighted = segments.gather(rows, sources) * tf.reshape(weights, (-1, 1, 1))
        out = laid_out_like(x, tf.math.unsorted_segment_sum(weighted, targets, nodes))
        return tf.cast(out, self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        x, _, _, positions, _ = input_shape
        return (*x[:-2], positions[0], x[-1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"k": self.k}


def _inverse_square_weights(offsets: tf.Tensor, targets: tf.Tensor, nodes: int | tf.Tensor) -> tf.Tensor:
    """Normalised for each target. They are taken relative to its nearest source, so they suit any units."""
    squares = tf.reduce_sum(tf.square(offsets), axis=1)
    # The reciprocals of larger squares, which the gradient holds, are far from overflowing.
    coincides = squares < np.finfo(squares.dtype.as_numpy_dtype).tiny * 2**24
    nearest = tf.gather(tf.math.unsorted_segment_min(tf.stop_gradient(squares), targets, nodes), targets)
    weights = tf.where(coincides, tf.ones_like(squares), nearest / tf.where(coincides, 1.0, squares))
    return weights / segments.gather(tf.math.unsorted_segment_sum(weights, targets, nodes), targets)
