"""Layers that give each edge its pseudo-coordinates in [0, 1]."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape, check_axes, lengths
from tf_spline.layers.robust_scale import robustly_scaled
from tf_spline.ops import arguments, guards
from tf_spline.ops.batch import checked_edges, graph_of_nodes
from tf_spline.ops.graph import edge_offsets


class Coordinates(GraphLayer):
    """A layer whose output stays in full precision under a mixed policy."""

    def compute_output_spec(self, inputs: Sequence[keras.KerasTensor]) -> keras.KerasTensor:
        shape = self.compute_output_shape([tensor.shape for tensor in inputs])
        return keras.KerasTensor(shape, dtype=self.full_dtype)


class OffsetCoordinates(Coordinates):
    """Coordinates that are a function of each edge's offset, `positions[source] - positions[target]`."""

    input_names = ("positions", "edges", "node_counts")

    def __init__(
        self,
        max_value: float | Sequence[float] | None = None,
        local: bool = False,
        robust: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if local and max_value is not None:
            raise ValueError(f"`local=True` sets its own scale. Received also max_value={max_value}.")
        if robust and (local or max_value is not None):
            raise ValueError(f"`robust=True` sets its own scale. Received also {max_value=} and {local=}.")
        self.max_value = None if max_value is None else lengths("max_value", max_value)
        self.local, self.robust = bool(local), bool(robust)

    @property
    def scales_by_largest(self) -> bool:
        return self.max_value is None and not self.robust

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        check_axes("max_value", self.max_value, input_shape[0])

    def scaled_offsets(self, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the scaled offsets, and for each edge the graph or target whose scale it shares."""
        positions, edges, node_counts = inputs
        scope = ("target" if self.local else "graph") if self.scales_by_largest else "unscaled"
        # Positions in float64 are subtracted before they are rounded, since they may be far from the origin.
        positions = tf.cast(positions, "float64" if positions.dtype == "float64" else self.full_dtype)
        offsets, groups = edge_offsets(positions, edges, node_counts, scope)
        offsets = tf.cast(offsets, self.full_dtype)
        if self.max_value is not None:
            offsets /= tf.constant(self.max_value, offsets.dtype)
        if self.robust:
            graphs = tf.gather(graph_of_nodes(node_counts, positions), groups)
            offsets = robustly_scaled(offsets, graphs, tf.size(node_counts))
        return offsets, groups

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[1][0], input_shape[0][1])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "max_value": self.max_value,
            "local": self.local,
            "robust": self.robust,
        }


@keras.saving.register_keras_serializable(package="tf_spline")
class Cartesian(OffsetCoordinates):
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
        robust: whether the scale is three times the graph's typical edge length, which a few long edges
            do not change. These keep their direction, and lie on the kernel's border.

    Input shapes:
        `[positions, edges, node_counts]`: `[N, P]`, `[E, 2]` and `[G]`.

    Output shape:
        `[E, P]`, in float32 also under mixed precision.
    """

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        offsets, _ = self.scaled_offsets(inputs)
        if self.max_value is not None:
            offsets = tf.clip_by_value(offsets, -1.0, 1.0)
        return offsets * 0.5 + 0.5


@keras.saving.register_keras_serializable(package="tf_spline")
class Degree(Coordinates):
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
        self.of = arguments.one_of("of", of, ("source", "target"))

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        edges, node_counts = inputs
        node_graphs = graph_of_nodes(node_counts)
        nodes = checked_edges(edges, node_graphs)[:, 0 if self.of == "source" else 1]
        counts = tf.math.unsorted_segment_sum(tf.ones_like(nodes), nodes, tf.size(node_graphs))
        degrees = tf.cast(counts, self.full_dtype)
        largest = tf.math.unsorted_segment_max(degrees, node_graphs, tf.size(node_counts))
        relative = tf.math.divide_no_nan(degrees, tf.gather(largest, node_graphs))
        return tf.expand_dims(tf.gather(relative, nodes), 1)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        return (input_shape[0][0], 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"of": self.of}


def checked_vectors(name: str, rows: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
    """Returns `rows`, having checked that they are one finite vector per node."""
    rows = guards.require_shape(name, rows, [tf.shape(positions)[0], None], "one per position")
    return guards.require_each(tf.abs(rows) <= rows.dtype.max, name, rows, f"`{name}` must be finite")
