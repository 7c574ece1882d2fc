"""Resampling of point clouds to a fixed size."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops import arguments, search


@keras.saving.register_keras_serializable(package="tf_spline")
class FarthestPointSample(GraphLayer):
    """Keeps `count` evenly spread nodes of each graph, or all of a smaller one.

    The neighbourhoods of later layers then cover the same share of a surface, however densely or unevenly
    it was scanned. The nodes are chosen as by `FarthestPointPool`, and `KNNInterpolate` leads back.

    Example:

    >>> positions, node_counts = np.array([[0.0], [1.0], [2.0], [6.0], [5.0]]), np.array([4, 1])
    >>> positions, node_counts = tf_spline.layers.FarthestPointSample(2)([positions, node_counts])
    >>> positions.numpy().tolist(), node_counts.numpy().tolist()
    ([[6.0], [0.0], [5.0]], [2, 1])

    Args:
        count: the most nodes that a graph keeps.

    Input shapes:
        `[positions, node_counts]`: `[N, P]` and `[G]`.

    Output shapes:
        The same two for the samples. The positions are float32 also under mixed precision.
    """

    input_names = ("positions", "node_counts")

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.count = arguments.whole_number("count", count, 1, tf.int32.max)

    def call(self, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        positions = tf.cast(inputs[0], self.full_dtype)
        node_counts = arguments.as_indices("`node_counts`", inputs[1])
        counts = tf.cast(tf.minimum(node_counts, self.count), tf.int32)
        samples, _ = search.farthest_points(positions, node_counts, counts)
        return tf.gather(positions, samples), counts

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[Shape, Shape]:
        return (None, input_shape[0][1]), tuple(input_shape[1])

    def compute_output_spec(self, inputs: Sequence[keras.KerasTensor]) -> tuple:
        shapes = self.compute_output_shape([tensor.shape for tensor in inputs])
        return tuple(map(keras.KerasTensor, shapes, (self.full_dtype, "int32")))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"count": self.count}
