"""From a list of graphs to the batches that `fit`, `evaluate` and `predict` take.

A batch joins its graphs' fields and shifts their node ids in TensorFlow ops alone, so that no Python runs
while a model trains.
"""

from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from tf_spline.data.graph import MAX_NODES, Graph
from tf_spline.data.input_order import OrderedBatches, ordered
from tf_spline.data.labels import MaskedLabels

_FEATURES = ("x", "positions", "pseudo")
_LABELS = ("label", "node_labels", "mask")


def graph_inputs(graph: Graph) -> dict[str, keras.KerasTensor]:
    """Returns the `keras.Input`s of a model for graphs like this one, of any size.

    Example:

    >>> graph = tf_spline.Graph([[0, 1]], x=np.ones((2, 8)))
    >>> {name: tensor.shape for name, tensor in tf_spline.data.graph_inputs(graph).items()}
    {'edges': (None, 2), 'node_counts': (None,), 'x': (None, 8)}

    Args:
        graph: any graph of the data set.

    Returns:
        `edges [E, 2]` and `node_counts [G]` as int32, and whichever of `x [N, C]`, `positions [N, P]`
        and `pseudo [E, D]` the graph has, as float32.
    """
    if not isinstance(graph, Graph):
        raise TypeError(f"`graph` must be one tf_spline.Graph. Received a {type(graph).__name__}.")
    inputs = {
        "edges": keras.Input((2,), dtype="int32", name="edges"),
        "node_counts": keras.Input((), dtype="int32", name="node_counts"),
    }
    for name, array in graph.arrays().items():
        if name in _FEATURES:
            inputs[name] = keras.Input(array.shape[1:], dtype="float32", name=name)
    return inputs


def graph_dataset(
    graphs: Graph | Iterable[Graph], batch_size: int = 1, shuffle: bool = False, seed: int | None = None
) -> tf.data.Dataset:
    """Returns a data set whose every batch is `batch_size` graphs joined into one disjoint graph.

    The loss that a `GraphModel` reports is the mean over all graphs, nodes or masked nodes, whatever the
    batch size.

    Example:

    >>> graphs = [tf_spline.Graph([[0, 1]], x=np.ones((n, 8)), label=n) for n in (2, 3)]
    >>> inputs, labels = next(iter(tf_spline.data.graph_dataset(graphs, batch_size=2)))
    >>> inputs["edges"].numpy().tolist(), inputs["node_counts"].numpy().tolist()
    ([[0, 1], [2, 3]], [2, 3])

    Args:
        graphs: one graph, or graphs that all have the same fields, of the same widths.
        batch_size: graphs per batch. The last batch may have fewer.
        shuffle: whether to visit the graphs in a new random order in each epoch.
        seed: makes those orders repeatable, as `keras.utils.set_random_seed` also does.

    Returns:
        A prefetched data set of `inputs`, as `graph_inputs` describes them, or of `(inputs, labels)` if
        the graphs have labels. If they also have masks, the labels are `MaskedLabels`.
    """
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise ValueError(f"`batch_size` must be a positive integer. Received: {batch_size!r}")
    graphs = [graphs] if isinstance(graphs, Graph) else list(graphs)
    _check_alike(graphs, _FEATURES + _LABELS)
    batch_size = min(batch_size, len(graphs))
    _check_batch_nodes(graphs, batch_size)
    _check_node_labels(graphs)

    # Left to itself, TensorFlow would put the whole data set on the GPU.
    with tf.device("CPU"):
        store = _GraphStore(graphs)
        order = tf.data.Dataset.range(len(graphs))
        if shuffle:
            order = order.shuffle(len(graphs), seed=seed, reshuffle_each_iteration=True)
        # There is nothing to tune, and the tuning thread can hold up the end of each epoch by a second.
        options = tf.data.Options()
        options.autotune.enabled = False
        batches = order.batch(batch_size).map(store.batch).prefetch(2).with_options(options)
        return OrderedBatches(batches, store.leading)


def as_batch(graphs: Graph | Iterable[Graph]) -> dict[str, np.ndarray]:
    """Returns one graph, or several joined, as the inputs of a model or of its export.

    Example:

    >>> batch = tf_spline.data.as_batch([tf_spline.Graph([[0, 1]]), tf_spline.Graph([[0, 2]])])
    >>> batch["edges"].tolist(), batch["node_counts"].tolist()
    ([[0, 1], [2, 4]], [2, 3])

    Args:
        graphs: one graph, or graphs that all have the same inputs, of the same widths. Labels are left out.
    """
    graphs = [graphs] if isinstance(graphs, Graph) else list(graphs)
    _check_alike(graphs, _FEATURES)
    _check_batch_nodes(graphs, len(graphs))
    counts = np.array([graph.num_nodes for graph in graphs], np.int32)
    firsts = counts.cumsum(dtype=np.int32) - counts
    edges = np.concatenate([graph.edges + first for graph, first in zip(graphs, firsts, strict=True)])
    names = [name for name in graphs[0].arrays() if name in _FEATURES]
    features = {name: np.concatenate([getattr(graph, name) for graph in graphs]) for name in names}
    return {"edges": edges, "node_counts": counts} | features


class _Field:
    """One field of all graphs, as a string of bytes each: those join far faster than rows are gathered."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        # Integer labels beside real ones become real.
        dtypes = {array.dtype for array in arrays}
        self.dtype = np.float32 if any(dtype.kind == "f" for dtype in dtypes) else np.result_type(*dtypes)
        self.row_shape = arrays[0].shape[1:]
        self.pieces = tf.constant([array.astype(self.dtype, copy=False).tobytes() for array in arrays])

    def join(self, chosen: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        values = tf.io.decode_raw(tf.strings.reduce_join(tf.gather(self.pieces, chosen)), self.dtype)
        return tf.reshape(values, (tf.cast(rows, tf.int32), *self.row_shape))


class _GraphStore:
    def __init__(self, graphs: list[Graph]) -> None:
        self.node_counts = tf.constant([graph.num_nodes for graph in graphs], tf.int32)
        self.edge_counts = tf.constant([graph.num_edges for graph in graphs], tf.int64)
        arrays = {name: [getattr(graph, name) for graph in graphs] for name in graphs[0].arrays()}
        if "label" in arrays:
            arrays["label"] = [label[None] for label in arrays["label"]]
        self.fields = {name: _Field(each) for name, each in arrays.items()}
        self.leading = ("x", "positions") if "node_labels" in arrays else ("node_counts",)  # A row per label.

    @tf.autograph.experimental.do_not_convert
    def batch(self, chosen: tf.Tensor) -> dict | tuple:
        """Joins the graphs with the numbers `chosen`."""
        node_counts, edge_counts = tf.gather(self.node_counts, chosen), tf.gather(self.edge_counts, chosen)
        nodes, edges = tf.reduce_sum(node_counts), tf.reduce_sum(edge_counts)
        rows = {"edges": edges, "pseudo": edges, "label": tf.size(chosen)}
        batch = {name: field.join(chosen, rows.get(name, nodes)) for name, field in self.fields.items()}
        batch["node_counts"] = node_counts
        # Each edge gains its graph's first node, as one int64 for both ends.
        firsts = tf.cumsum(node_counts, exclusive=True)
        firsts = tf.bitcast(tf.stack([firsts, firsts], axis=1), tf.int64)
        shifts = tf.ragged.range(firsts, firsts + edge_counts).values - tf.ragged.range(edge_counts).values
        batch["edges"] += tf.bitcast(shifts, tf.int32)

        inputs = {name: batch[name] for name in ("node_counts", "edges", *_FEATURES) if name in batch}
        inputs = ordered(inputs, self.leading)
        if "mask" in batch:
            return inputs, MaskedLabels(batch["node_labels"], batch["mask"])
        labels = batch.get("label", batch.get("node_labels"))
        return inputs if labels is None else (inputs, labels)


def _check_alike(graphs: list[Graph], names: tuple[str, ...]) -> None:
    if not graphs:
        raise ValueError("`graphs` must hold at least one graph. Received none.")
    expected = _layout(graphs[0], 0, names)
    for number, graph in enumerate(graphs):
        if _layout(graph, number, names) != expected:
            raise ValueError(
                "All graphs need the same fields, of the same widths. "
                f"Graph 0 is {graphs[0]}, but graph {number} is {graph}."
            )


def _layout(graph: Graph, number: int, names: tuple[str, ...]) -> dict[str, tuple[int, ...]]:
    """Returns the part of each named field's shape that does not depend on the graph's size."""
    if not isinstance(graph, Graph):
        raise TypeError(f"graphs[{number}] must be a tf_spline.Graph. Received a {type(graph).__name__}.")
    arrays = graph.arrays().items()
    return {name: a.shape if name == "label" else a.shape[1:] for name, a in arrays if name in names}


def _check_batch_nodes(graphs: list[Graph], batch_size: int) -> None:
    if sum(sorted(graph.num_nodes for graph in graphs)[-batch_size:]) > MAX_NODES:
        raise ValueError(f"A batch holds at most {MAX_NODES} nodes. Received batch_size={batch_size}.")


def _check_node_labels(graphs: list[Graph]) -> None:
    first = graphs[0]
    if first.node_labels is not None and first.x is None and first.positions is None:
        raise ValueError(
            "Graphs with `node_labels` need `x` or `positions`, by which Keras counts their nodes. "
            f"Pass x=np.ones((num_nodes, 1)) if there are no features. Received: {first}"
        )
    if not any(graph.mask is None or graph.mask.any() for graph in graphs):
        raise ValueError("The masks select no node, so there is nothing to learn from or to score.")
