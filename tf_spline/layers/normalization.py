"""Normalisation over the nodes of each graph."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops.batch import graph_of_nodes


@keras.saving.register_keras_serializable(package="tf_spline")
class GraphNormalization(GraphLayer):
    """Standardises each channel over the nodes of each graph, then scales and shifts it.

    The result is `(x - mean) / sqrt(variance + epsilon) * gamma + beta`. Unlike batch normalisation, it
    is the same in training and at inference, and does not depend on the other graphs in the batch.

    Example:

    >>> x, node_counts = np.array([[1.0], [3.0], [10.0], [50.0]]), np.array([2, 2])
    >>> tf_spline.layers.GraphNormalization()([x, node_counts]).numpy().round().tolist()
    [[-1.0], [1.0], [-1.0], [1.0]]

    Args:
        epsilon: added to the variance, so that a constant channel comes out as `beta`.

    Input shapes:
        `[x, node_counts]`: `[N, C]` and `[G]`.

    Output shape:
        `[N, C]`.

    Weights:
        `gamma [C]`, at first 1, and `beta [C]`, at first 0.
    """

    input_names = ("x", "node_counts")

    def __init__(self, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 < epsilon < math.inf:
            raise ValueError(f"`epsilon` must be positive and finite. Received: {epsilon}")
        self.epsilon = float(epsilon)

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        channels = input_shape[0][1]
        if channels is None:
            raise ValueError(f"The channels of `x` must be known. Received shape {input_shape[0]}.")
        self.gamma = self.add_weight(name="gamma", shape=(channels,), initializer="ones", autocast=False)
        self.beta = self.add_weight(name="beta", shape=(channels,), initializer="zeros", autocast=False)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        x, node_counts = inputs
        x, gamma, beta = (tf.cast(value, self.full_dtype) for value in (x, self.gamma, self.beta))
        node_graphs = graph_of_nodes(node_counts, x)
        sizes = tf.cast(tf.maximum(node_counts, 1), x.dtype)[:, None]

        def graph_means(values: tf.Tensor) -> tf.Tensor:
            return tf.math.unsorted_segment_sum(values, node_graphs, tf.size(node_counts)) / sizes

        # Centring before squaring keeps the variance right for channels with a large mean.
        centred = x - tf.gather(graph_means(x), node_graphs)
        gains = gamma * tf.math.rsqrt(graph_means(tf.square(centred)) + self.epsilon)
        return tf.cast(tf.nn.bias_add(centred * tf.gather(gains, node_graphs), beta), self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"epsilon": self.epsilon}
