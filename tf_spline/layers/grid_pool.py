"""Pooling of each graph to a fixed grid."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops import arguments, guards
from tf_spline.ops.batch import graph_of_nodes
from tf_spline.ops.graph import cluster_max
from tf_spline.ops.segments import segment_sum
from tf_spline.ops.shapes import sizes
from tf_spline.ops.weighted import divide_by_totals

_MAX_CELLS = 2**24


@keras.saving.register_keras_serializable(package="tf_spline")
class GridPool(GraphLayer):
    """Reduces the nodes in each cell of a fixed grid, for a dense head or an image network.

    A cell includes its lower bounds. A node outside the grid counts in the nearest cell, and a cell without
    nodes gives 0. No gradient flows to the positions.

    Example:

    >>> x, positions = np.array([[1.0], [3.0], [5.0]]), np.array([[0, 0], [1, 1], [3, 0]])
    >>> pool = tf_spline.layers.GridPool((2, 2), bounds=[(0, 4), (0, 4)])
    >>> pool([x, positions, np.array([3])]).numpy()[0, :, :, 0].tolist()
    [[3.0, 0.0], [5.0, 0.0]]

    Args:
        shape: the number of cells on each axis, in the order of the positions' columns.
        bounds: `(low, high)` for each axis, or one such pair for all.
        reduction: `"max"`, `"mean"` or `"sum"`.

    Input shapes:
        `[x, positions, node_counts]`: `[N, C]`, `[N, P]` and `[G]`. The positions may be integers. Columns
        beyond the grid's axes are ignored, so rows of events can serve as they are.

    Output shape:
        `[G, *shape, C]`.
    """

    input_names = ("x", "positions", "node_counts")

    def __init__(
        self, shape: Sequence[int], bounds: Sequence[Any], reduction: str = "max", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.shape = tuple(arguments.whole_number("shape", size, 1) for size in np.atleast_1d(shape).tolist())
        if not self.shape or math.prod(self.shape) > _MAX_CELLS:
            raise ValueError(f"`shape` needs an axis, and at most {_MAX_CELLS:,} cells. Received: {shape}")
        pairs, axes = np.asarray(bounds, float), len(self.shape)
        if pairs.shape not in ((2,), (axes, 2)) or not np.all(np.isfinite(pairs) & (np.diff(pairs) > 0)):
            raise ValueError(
                f"`bounds` needs a finite pair (low, high) with low < high for each of the {axes} axes. "
                f"Received: {bounds}"
            )
        self.bounds = np.broadcast_to(pairs, (axes, 2)).tolist()
        self.reduction = arguments.one_of("reduction", reduction, ("max", "mean", "sum"))

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        if (input_shape[1][1] or 0) < len(self.shape):
            raise ValueError(
                f"A grid of shape {self.shape} needs `positions` with at least {len(self.shape)} columns. "
                f"Received shape {input_shape[1]}."
            )

    def cells(self, positions: tf.Tensor) -> tf.Tensor:
        """Returns the row-major number of each position's cell, `[N]`."""
        dtype = tf.float32 if positions.dtype.is_floating and positions.dtype != tf.float64 else tf.float64
        positions = tf.cast(tf.stop_gradient(positions[:, : len(self.shape)]), dtype)
        is_finite = tf.abs(positions) <= dtype.max
        positions = guards.require_each(is_finite, "positions", positions, "`positions` must be finite")
        (low, high), shape = np.transpose(self.bounds), np.array(self.shape)
        # Grappler turns `/` into a product with the reciprocal, which would move nodes on a cell's border.
        index = tf.clip_by_value((positions - low) * shape // (high - low), 0, shape - 1)
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(shape))]
        return tf.reduce_sum(tf.cast(index, tf.int32) * strides, axis=1)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        x, positions, node_counts = inputs
        x = tf.cast(x, self.full_dtype)
        positions = guards.require_shape("positions", positions, [sizes(x)[0], None], "a row per node")
        graphs, per_graph = tf.size(node_counts), math.prod(self.shape)
        message = "A batch may have at most 2,147,483,647 cells. Received {graphs} graphs."
        graphs = guards.require(
            graphs <= tf.int32.max // per_graph, graphs, message, lambda: {"graphs": graphs}
        )
        cells, count = graph_of_nodes(node_counts, x) * per_graph + self.cells(positions), graphs * per_graph
        pooled = cluster_max(x, cells, count) if self.reduction == "max" else segment_sum(x, cells, count)
        if self.reduction == "mean":
            pooled = divide_by_totals(pooled, segment_sum(tf.ones_like(cells, x.dtype), cells, count))
        return tf.cast(tf.reshape(pooled, (graphs, *self.shape, sizes(x)[1])), self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[2][0], *self.shape, input_shape[0][1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "shape": self.shape,
            "bounds": self.bounds,
            "reduction": self.reduction,
        }
