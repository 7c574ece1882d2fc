"""Pooling of each graph to one row."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops import arguments
from tf_spline.ops.batch import checked_weights, graph_of_nodes
from tf_spline.ops.graph import cluster_max
from tf_spline.ops.segments import SortedSegments
from tf_spline.ops.shapes import sizes
from tf_spline.ops.weighted import divide_by_totals


@keras.saving.register_keras_serializable(package="tf_spline")
class GlobalGraphPool(GraphLayer):
    """Reduces the nodes of each graph to one row, for a prediction about the whole graph.

    Example:

    >>> x, node_counts = np.array([[1.0], [3.0], [10.0]]), np.array([2, 0, 1])
    >>> tf_spline.layers.GlobalGraphPool()([x, node_counts]).numpy().tolist()
    [[2.0], [0.0], [10.0]]

    Args:
        reduction: `"mean"`, `"max"` or `"sum"`. A graph without nodes gives 0 under each.

    Input shapes:
        `[x, node_counts]`: `[N, C]` and `[G]`.

    Call arguments:
        `node_weights`, `[N]`, such as vertex areas, make the sum and the mean weighted. The mean is 0 if a
        graph's weights are all 0. The maximum ignores them.

    Output shape:
        `[G, C]`.
    """

    input_names = ("x", "node_counts")

    def __init__(self, reduction: str = "mean", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reduction = arguments.one_of("reduction", reduction, ("mean", "max", "sum"))

    def call(self, inputs: Sequence[tf.Tensor], node_weights: tf.Tensor | None = None) -> tf.Tensor:
        x, node_counts = inputs
        x = tf.cast(x, self.full_dtype)
        node_graphs, num_graphs = graph_of_nodes(node_counts, x), tf.size(node_counts)
        if self.reduction == "max":
            # TensorFlow's segment maximum would ignore a NaN.
            return tf.cast(cluster_max(x, node_graphs, num_graphs), self.compute_dtype)
        graphs, totals = SortedSegments(node_graphs, num_graphs), tf.cast(node_counts, x.dtype)
        if node_weights is not None:
            weights = checked_weights(node_weights, sizes(x)[0], self.full_dtype)
            x, totals = x * tf.expand_dims(weights, 1), graphs.sum(weights)
        pooled = divide_by_totals(graphs.sum(x), totals) if self.reduction == "mean" else graphs.sum(x)
        return tf.cast(pooled, self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[1][0], input_shape[0][1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reduction": self.reduction}
