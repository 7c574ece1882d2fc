"""Layers that give each edge its pseudo-coordinates in [0, 1]."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape, edge_ends, graph_of_nodes, require


class _Coordinates(GraphLayer):
    """A layer whose output stays in full precision under a mixed policy."""

    def compute_output_spec(self, inputs: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
        shape = self.compute_output_shape([tensor.shape for tensor in inputs])
        return keras.KerasTensor(shape, dtype=self.full_dtype)


@keras.saving.register_keras_serializable(package="tf_spline")
class Cartesian(_Coordinates):
    """Pseudo-coordinates from where each edge's source lies relative to its target.

    With `d = positions[source] - positions[target]`, the result is `d / (2 * scale) + 0.5`. By default,
    `scale` is the largest `|d|` over all axes and all edges of the same graph.

    Example:

    >>> positions = np.array([[0.0, 0.0], [2.0, 1.0]])
    >>> edges, node_counts = np.array([[0, 1], [1, 0]]), np.array([2])
    >>> tf_spline.layers.Cartesian()([positions, edges, node_counts]).numpy().tolist()
    [[0.0, 0.25], [1.0, 0.75]]

    Args:
        max_value: a fixed scale, in the units of the positions: one value, or one per axis. It fixes the
            kernel's physical size, and longer edges count as lying on the kernel's border.
        local: whether to scale by the largest `|d|` among the edges into the same target.

    Input shapes:
        `[positions, edges, node_counts]`: `[N, P]`, `[E, 2]` and `[G]`.

    Output shape:
        `[E, P]`, in float32 also under mixed precision.
    """

    input_names = ("positions", "edges", "node_counts")

    def __init__(
        self, max_value: float | Sequence[float] | None = None, local: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if max_value is not None:
            if local:
                raise ValueError(f"`local=True` sets its own scale. Received also max_value={max_value}.")
            values = np.asarray(max_value, dtype=float)
            if values.ndim > 1 or not np.all((values > 0) & np.isfinite(values)):
                raise ValueError(
                    f"`max_value` must be one positive finite number, or one per axis. Received: {max_value}"
                )
            max_value = values.tolist()
        self.max_value = max_value
        self.local = bool(local)

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        axes = input_shape[0][1]
        if np.shape(self.max_value or 1) not in ((), (axes,)):
            raise ValueError(
                f"`max_value` needs one value, or {axes} for {axes} axes. Received: {self.max_value}"
            )

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        positions, edges, node_counts = inputs
        positions = _finite(tf.cast(positions, self.full_dtype))
        node_graphs = graph_of_nodes(node_counts, positions)
        sources, targets = edge_ends(edges, node_graphs)
        offsets = tf.gather(positions, sources) - tf.gather(positions, targets)
        if self.max_value is not None:
            scale = tf.constant(np.asarray(self.max_value), offsets.dtype)
            return tf.clip_by_value(offsets / scale, -1.0, 1.0) * 0.5 + 0.5

        longest = tf.reduce_max(tf.abs(offsets), axis=1)
        scales = tf.math.unsorted_segment_max(longest, targets, tf.size(node_graphs))
        if not self.local:
            scales = _graph_maximum(scales, node_graphs, node_counts)
        # Where all edges have length 0, any scale puts them at the kernel's centre.
        scales = tf.where(scales > 0, scales, 1.0)
        return offsets / tf.gather(2 * scales, targets)[:, None] + 0.5

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[1][0], input_shape[0][1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"max_value": self.max_value, "local": self.local}


@keras.saving.register_keras_serializable(package="tf_spline")
class Degree(_Coordinates):
    """One pseudo-coordinate for graphs without positions: a node's degree over the largest in its graph.

    Example:

    >>> edges, node_counts = np.array([[0, 1], [0, 2], [1, 0]]), np.array([3])
    >>> tf_spline.layers.Degree()([edges, node_counts]).numpy().tolist()
    [[1.0], [1.0], [0.5]]

    Args:
        of: `"source"` counts the edges that leave each edge's source, as in the SplineCNN paper.
            `"target"` counts those that reach its target, as PyTorch Geometric's `TargetIndegree` does.

    Input shapes:
        `[edges, node_counts]`: `[E, 2]` and `[G]`.

    Output shape:
        `[E, 1]`, in float32 also under mixed precision.
    """

    input_names = ("edges", "node_counts")

    def __init__(self, of: str = "source", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if of not in ("source", "target"):
            raise ValueError(f'`of` must be "source" or "target". Received: {of!r}')
        self.of = of

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        edges, node_counts = inputs
        node_graphs = graph_of_nodes(node_counts)
        sources, targets = edge_ends(edges, node_graphs)
        nodes = sources if self.of == "source" else targets
        ones = tf.ones_like(nodes, self.full_dtype)
        degrees = tf.math.unsorted_segment_sum(ones, nodes, tf.size(node_graphs))
        relative = tf.math.divide_no_nan(degrees, _graph_maximum(degrees, node_graphs, node_counts))
        return tf.gather(relative, nodes)[:, None]

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[0][0], 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"of": self.of}


def _graph_maximum(values: tf.Tensor, node_graphs: tf.Tensor, node_counts: tf.Tensor) -> tf.Tensor:
    """Gives each node the largest of `values` in its graph."""
    return tf.gather(tf.math.unsorted_segment_max(values, node_graphs, tf.size(node_counts)), node_graphs)


def _finite(positions: tf.Tensor) -> tf.Tensor:
    is_finite = tf.math.is_finite(positions)

    def describe() -> list:
        node = tf.where(~is_finite)[0, 0]
        return [
            "`positions` must be finite. Received positions[",
            node,
            "] = ",
            tf.gather(positions, node),
            ".",
        ]

    return require(tf.reduce_all(is_finite), describe, positions)
