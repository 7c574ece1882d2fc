"""What the layers that work on a batch of graphs have in common: precision, shape checks and id checks."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_spline.layers.full_precision import FullPrecisionLayer, Shape
from tf_spline.ops.arguments import as_indices

_SHAPES = {"x": "[N, C]", "positions": "[N, P]", "edges": "[E, 2]", "node_counts": "[G]", "cluster": "[N]"}


class GraphLayer(FullPrecisionLayer):
    """A layer whose inputs are the fields of a batch, listed in `input_names`."""

    input_names: tuple[str, ...]
    takes_signals = False  # Whether `x` may also be [B, N, C].

    def build(self, input_shape: Sequence[Shape]) -> None:
        layer, names = type(self).__name__, self.input_names
        is_list = isinstance(input_shape, list | tuple) and len(input_shape) == len(names)
        if not is_list or not all(isinstance(shape, list | tuple | tf.TensorShape) for shape in input_shape):
            raise ValueError(f"{layer} takes the list [{', '.join(names)}]. Received shapes: {input_shape}")
        for name, shape in zip(names, input_shape, strict=True):
            rank = 1 if name in ("node_counts", "cluster") else 2
            ranks = (2, 3) if name == "x" and self.takes_signals else (rank,)
            if len(shape) not in ranks or (name == "edges" and shape[1] not in (2, None)):
                raise ValueError(f"{layer} needs `{name}` of shape {_SHAPES[name]}. Received shape {shape}.")


def lengths(name: str, value: float | Sequence[float]) -> float | list[float]:
    """Returns an argument that is a length, or a length per axis, in the form that a config can hold."""
    values = np.asarray(value, dtype=float)
    if values.ndim > 1 or not np.all((values > 0) & np.isfinite(values)):
        raise ValueError(f"`{name}` must be one positive finite number, or one per axis. Received: {value}")
    return values.tolist()


def check_axes(name: str, value: float | Sequence[float] | None, positions_shape: Shape) -> None:
    """Checks that `value` fits positions of this shape, if it has a length per axis."""
    axes = positions_shape[1]
    if isinstance(value, Sequence) and len(value) != axes:
        raise ValueError(f"`{name}` needs one value, or {axes} for {axes} axes. Received: {value}")


def require(condition: tf.Tensor, describe: Callable[[], list], value: tf.Tensor) -> tf.Tensor:
    """Returns `value` once `condition` is seen to hold, else fails with the message that `describe` makes.

    Ops that use the result wait for the check, which matters on a GPU: there, gathers and segment sums
    skip bad ids in silence. The message is only computed on failure.
    """

    def fail() -> tf.Tensor:
        parts = [part if isinstance(part, str) else tf.strings.format("{}", [part]) for part in describe()]
        with tf.control_dependencies([tf.debugging.Assert(condition, [tf.strings.join(parts)])]):
            return tf.identity(condition)

    with tf.control_dependencies([tf.cond(condition, lambda: condition, fail)]):
        return tf.identity(value)


def graph_of_nodes(node_counts: tf.Tensor, per_node: tf.Tensor | None = None) -> tf.Tensor:
    """Returns each node's graph number, `[N]`, having checked `node_counts` against `per_node`."""
    counts = _as_int64("node_counts", node_counts)
    total = tf.reduce_sum(counts)
    rows = total if per_node is None else tf.shape(per_node, tf.int64)[0]
    counts = require(
        tf.reduce_all((counts >= 0) & (counts <= tf.int32.max)) & (total == rows) & (total <= tf.int32.max),
        lambda: ["`node_counts` must be non-negative and add up to the ", rows, " nodes. Received: ", counts],
        counts,
    )
    # Unlike tf.repeat, a search costs no more than one pass over the nodes.
    nodes = tf.range(tf.reduce_sum(counts))
    return tf.searchsorted(tf.cumsum(counts), nodes, side="right", out_type=tf.int64)


def edge_ends(edges: tf.Tensor, node_graphs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the edges' sources and targets, having checked that each edge joins two nodes of one graph."""
    edges = tf.ensure_shape(_as_int64("edges", edges), [None, 2])
    num_nodes = tf.size(node_graphs, tf.int64)

    def first_edge(is_bad: tf.Tensor) -> list:
        row = tf.where(is_bad)[0, 0]
        return ["Received edges[", row, "] = ", tf.gather(edges, row), "."]

    def out_of_range() -> list:
        is_bad = tf.reduce_any((edges < 0) | (edges >= num_nodes), axis=1)
        return ["Node ids must be in [0, ", num_nodes, "). ", *first_edge(is_bad)]

    in_range = (tf.reduce_min(edges) >= 0) & (tf.reduce_max(edges) < num_nodes)
    sources, targets = tf.unstack(require(in_range, out_of_range, edges), axis=1)
    crosses = tf.not_equal(tf.gather(node_graphs, sources), tf.gather(node_graphs, targets))
    targets = require(
        ~tf.reduce_any(crosses),
        lambda: ["An edge must stay within one graph of `node_counts`. ", *first_edge(crosses)],
        targets,
    )
    return sources, targets


def _as_int64(name: str, tensor: tf.Tensor) -> tf.Tensor:
    # TensorFlow runs many int32 ops on the host even when there is a GPU.
    return tf.cast(as_indices(f"`{name}`", tensor), tf.int64)
