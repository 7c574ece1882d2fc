"""The layer that builds the graph of an event camera's recording."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape, lengths
from tf_spline.ops import arguments
from tf_spline.ops.events import MAX_NEIGHBORS, MAX_REACH, event_graph


@keras.saving.register_keras_serializable(package="tf_spline")
class EventGraph(GraphLayer):
    """Builds an edge to each event from the nearest strictly earlier events within `radius`.

    It gives the edges and pseudo-coordinates of `tf_spline.data.event_graph`, inside a model. Differences are
    taken in integers, so they are exact however large the times are. Ties go to the smaller index. Since
    edges come only from the past, `tf_spline.EventStream` can run such a model event by event.

    Example:

    >>> events = np.array([[3, 4, 0], [3, 5, 2000]]) + [0, 0, 1_700_000_000_000_000]
    >>> edges, pseudo = tf_spline.layers.EventGraph(4, 16, scale=[1, 1, 1e-3])([events, np.array([2])])
    >>> edges.numpy().tolist(), pseudo.numpy().tolist()
    ([[0, 1]], [[0.5, 0.375, 0.25]])

    Args:
        radius: in the scaled units, inclusive. It may span at most 128 pixels, and the time for an event
            grows with the number of pixels within it.
        max_neighbors: an event keeps this many, the nearest. At most 256.
        scale: multiplies x, y and t before distances are measured: one value, or three. With
            `[1, 1, 1 / 5000]`, 5 ms count as a pixel.

    Input shapes:
        `[events, node_counts]`: `[N, 3 or more]` integers and `[G]`. The rows start with x, y and t, and
        further columns, such as the polarity, are ignored. Each graph's events must be sorted by time.

    Output shapes:
        `(edges, pseudo)`. `edges` are `[E, 2]` int32 rows `(source, target)`, sorted by target and then by
        source. `pseudo` is `[E, 3]`: the scaled offset of the source, over `2 * radius`, plus 0.5.
    """

    input_names = ("events", "node_counts")

    def __init__(
        self, radius: float, max_neighbors: int = 16, scale: float | Sequence[float] = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.radius = arguments.positive_number("radius", lengths("radius", radius))
        self.max_neighbors = arguments.whole_number("max_neighbors", max_neighbors, 1, MAX_NEIGHBORS)
        self.scale = arguments.per_axis("scale", lengths("scale", scale), 3)
        if (pixels := self.radius / min(self.scale[:2])) >= MAX_REACH + 1:
            raise ValueError(
                f"`radius` may span at most {MAX_REACH} pixels, but `radius / scale` is {pixels:g}."
            )

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        if (input_shape[0][1] or 0) < 3:
            raise ValueError(
                f"EventGraph needs `events` with the columns x, y, t. Received shape {input_shape[0]}."
            )

    def call(self, inputs: Sequence[tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        events, node_counts = inputs
        return self.connect(events, node_counts)

    def connect(
        self, events: tf.Tensor, node_counts: tf.Tensor, history: int | tf.Tensor = 0
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """As the call, but the first `history` events are only sources, and the next is target 0."""
        return event_graph(
            events, node_counts, self.radius, self.max_neighbors, self.scale, history, self.full_dtype
        )

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[Shape, Shape]:
        return (None, 2), (None, 3)

    def compute_output_spec(self, inputs: Sequence[keras.KerasTensor]) -> tuple[keras.KerasTensor, ...]:
        return keras.KerasTensor((None, 2), "int32"), keras.KerasTensor((None, 3), self.full_dtype)

    def get_config(self) -> dict[str, Any]:
        config = {"radius": self.radius, "max_neighbors": self.max_neighbors, "scale": self.scale}
        return super().get_config() | config
