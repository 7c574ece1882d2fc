"""Layers that build a batch's edges from positions or features."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape
from tf_spline.ops import arguments, search


class _NeighborGraph(GraphLayer):
    input_names = ("positions", "node_counts")

    def _edges(self, inputs: Sequence[tf.Tensor], k: int | None, radius: float) -> tf.Tensor:
        positions, node_counts = inputs
        return search.neighbors(tf.cast(positions, self.full_dtype), node_counts, k, radius)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return None, 2

    def compute_output_spec(self, inputs: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
        return keras.KerasTensor((None, 2), "int32")


@keras.saving.register_keras_serializable(package="tf_spline")
class KNNGraph(_NeighborGraph):
    """Builds an edge to each node from each of the `k` nearest other nodes of its graph.

    Distances are Euclidean, and ties go to the smaller index, so every device gives the same edges. A graph
    with at most `k` nodes is fully connected. Features may stand in for the positions, as in DGCNN (Wang et
    al., 2019). No gradient flows through the choice of neighbours.

    Example:

    >>> positions, node_counts = np.array([[0.0], [1.0], [3.0], [0.0], [9.0]]), np.array([3, 2])
    >>> tf_spline.layers.KNNGraph(k=1)([positions, node_counts]).numpy().tolist()
    [[1, 0], [0, 1], [1, 2], [4, 3], [3, 4]]

    Args:
        k: neighbours per node.

    Input shapes:
        `[positions, node_counts]`: `[N, P]` and `[G]`.

    Output shape:
        `[E, 2]`: int32 rows `(source, target)`, sorted by target and then by source.
    """

    def __init__(self, k: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.k = arguments.whole_number("k", k, 1)

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return self._edges(inputs, self.k, math.inf)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"k": self.k}


@keras.saving.register_keras_serializable(package="tf_spline")
class RadiusGraph(_NeighborGraph):
    """Builds an edge to each node from each other node of its graph that is at most `radius` away.

    Example:

    >>> positions, node_counts = np.array([[0.0], [1.0], [3.0]]), np.array([3])
    >>> tf_spline.layers.RadiusGraph(1.5, max_neighbors=8)([positions, node_counts]).numpy().tolist()
    [[1, 0], [0, 1]]

    Args:
        radius: in the units of the positions.
        max_neighbors: if given, a node keeps only this many, the nearest, with ties as in `KNNGraph`. Memory
            grows with the edges found, and not with this number.

    Input and output shapes:
        As for `KNNGraph`.
    """

    def __init__(self, radius: float, max_neighbors: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.radius = arguments.positive_number("radius", radius)
        self.max_neighbors = (
            None if max_neighbors is None else arguments.whole_number("max_neighbors", max_neighbors, 1)
        )

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        return self._edges(inputs, self.max_neighbors, self.radius)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"radius": self.radius, "max_neighbors": self.max_neighbors}
