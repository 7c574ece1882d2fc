"""Normalisation over the nodes of each graph."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops.batch import checked_weights, graph_of_nodes
from tf_spline.ops.segments import SortedSegments, gather
from tf_spline.ops.shapes import sizes
from tf_spline.ops.weighted import divide_by_totals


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

    Call arguments:
        `node_weights`, `[N]`, such as vertex areas, make the mean and the variance weighted.

    Output shape:
        `[N, C]`.

    Weights:
        `gamma [C]`, initially 1, and `beta [C]`, initially 0.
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

    def call(self, inputs: Sequence[tf.Tensor], node_weights: tf.Tensor | None = None) -> tf.Tensor:
        x, node_counts = inputs
        x = tf.cast(x, self.full_dtype)
        graphs = SortedSegments(graph_of_nodes(node_counts, x), tf.size(node_counts))
        weights, totals = None, tf.cast(node_counts, x.dtype)
        if node_weights is not None:
            weights = checked_weights(node_weights, sizes(x)[0], self.full_dtype)
            totals = graphs.sum(weights)

        def mean(values: tf.Tensor) -> tf.Tensor:
            weighted = values if weights is None else values * tf.expand_dims(weights, 1)
            return divide_by_totals(graphs.sum(weighted), totals)

        # Unlike a broadcast, this gather has an accurate gradient over any number of graphs.
        first_row = tf.zeros_like(node_counts, tf.int32)
        gamma, beta = (gather(tf.cast(each, x.dtype)[None], first_row) for each in (self.gamma, self.beta))

        # The corrected two-pass algorithm: `residual` is the rounding error of a large mean.
        centred = x - graphs.gather(tf.stop_gradient(mean(x)))
        residual = mean(centred)
        variance = tf.maximum(mean(tf.square(centred)) - tf.square(residual), 0.0)
        gains = gamma * tf.math.rsqrt(variance + self.epsilon)
        out = centred * graphs.gather(gains) + graphs.gather(beta - residual * gains)
        return tf.cast(out, self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"epsilon": self.epsilon}
