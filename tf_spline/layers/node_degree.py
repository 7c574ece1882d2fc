"""A node feature for graphs that have none."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops.batch import checked_edges, graph_of_nodes
from tf_spline.ops.portable.segments import counts


@keras.saving.register_keras_serializable(package="tf_spline")
class NodeDegree(GraphLayer):
    """The number of edges into each node, as a feature for graphs with neither `x` nor positions.

    Example:

    >>> tf_spline.layers.NodeDegree()([np.array([[0, 1], [2, 1]]), np.array([3])]).numpy().tolist()
    [[0.0], [2.0], [0.0]]

    Input shapes:
        `[edges, node_counts]`: `[E, 2]` and `[G]`.

    Output shape:
        `[N, 1]`, in float32 also under mixed precision.
    """

    input_names = ("edges", "node_counts")

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        edges, node_counts = inputs
        node_graphs = graph_of_nodes(node_counts)
        targets = checked_edges(edges, node_graphs)[:, 1]
        return tf.expand_dims(counts(targets, tf.size(node_graphs), self.full_dtype), 1)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (None, 1)

    def compute_output_spec(self, inputs: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
        return keras.KerasTensor((None, 1), self.full_dtype)
