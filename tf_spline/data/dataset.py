"""From a list of graphs to the batches that `fit`, `evaluate` and `predict` take.

All graphs are stored end to end, one tensor per field. A batch gathers its graphs' rows and shifts
their node ids, in TensorFlow ops alone, so that no Python runs while a model trains.
"""

from collections import OrderedDict
from collections.abc import Iterable

import keras
import numpy as np
import tensorflow as tf

from tf_spline.data.graph import MAX_NODES, Graph

_FEATURES = ("x", "positions", "pseudo")
_PER_EDGE = ("edges", "pseudo")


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

    The loss that Keras reports is the mean over all graphs, nodes or masked nodes, whatever the batch
    size. With masks, pass metrics to `compile` as `weighted_metrics`: Keras shows no mask to `metrics`.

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
        A prefetched data set of `inputs`, as `graph_inputs` describes them; of `(inputs, labels)` if
        the graphs have labels; and of `(inputs, labels, weights)` if they have masks.
    """
    if not isinstance(batch_size, int | np.integer) or batch_size < 1:
        raise ValueError(f"`batch_size` must be a positive integer. Received: {batch_size!r}")
    graphs = [graphs] if isinstance(graphs, Graph) else list(graphs)
    _check_alike(graphs)
    batch_size = min(batch_size, len(graphs))
    if sum(sorted(graph.num_nodes for graph in graphs)[-batch_size:]) > MAX_NODES:
        raise ValueError(f"A batch holds at most {MAX_NODES} nodes. Received batch_size={batch_size}.")

    # Left to itself, TensorFlow would put the whole data set on the GPU.
    with tf.device("CPU"):
        store = _GraphStore(graphs)
        order = tf.data.Dataset.range(len(graphs))
        if shuffle:
            order = order.shuffle(len(graphs), seed=seed, reshuffle_each_iteration=True)
        return order.batch(batch_size).map(store.batch).prefetch(2)


class _GraphStore:
    """The graphs' arrays end to end, with the row at which each graph starts."""

    def __init__(self, graphs: list[Graph]) -> None:
        self.node_splits = tf.constant(np.cumsum([0] + [graph.num_nodes for graph in graphs]), tf.int64)
        self.edge_splits = tf.constant(np.cumsum([0] + [graph.num_edges for graph in graphs]), tf.int64)
        self.fields = {}
        for name in graphs[0].arrays():
            join = np.stack if name == "label" else np.concatenate
            array = join([getattr(graph, name) for graph in graphs])
            # Integer labels beside real ones come out as float64.
            self.fields[name] = tf.constant(array, tf.float32 if array.dtype.kind == "f" else None)
        if "mask" in self.fields:
            self._weigh_by_mask()

    def _weigh_by_mask(self) -> None:
        mask, labels = self.fields.pop("mask"), self.fields["node_labels"]
        selected = int(tf.math.count_nonzero(mask))
        if selected == 0:
            raise ValueError("The masks select no node, so there is nothing to learn from or to score.")
        # Keras divides a weighted loss by all nodes. This factor turns that into the mean over the
        # selected ones, and being the same in every batch, it cancels in weighted metrics.
        self.fields["weights"] = tf.cast(mask, tf.float32) * (len(mask) / selected)
        # A weight of 0 does not undo a NaN or a class out of range.
        rows = tf.reshape(mask, [-1] + [1] * (labels.ndim - 1))
        self.fields["node_labels"] = tf.where(rows, labels, tf.zeros_like(labels))

    @tf.autograph.experimental.do_not_convert
    def batch(self, chosen: tf.Tensor) -> OrderedDict | tuple:
        """Joins the graphs with the numbers `chosen`."""
        nodes, edges = (
            tf.ragged.range(tf.gather(splits, chosen), tf.gather(splits, chosen + 1))
            for splits in (self.node_splits, self.edge_splits)
        )
        rows = dict.fromkeys(_PER_EDGE, edges.values) | {"label": chosen}
        batch = {name: tf.gather(field, rows.get(name, nodes.values)) for name, field in self.fields.items()}
        batch["node_counts"] = tf.cast(nodes.row_lengths(), tf.int32)
        first_nodes = tf.cast(nodes.row_starts(), tf.int32)
        batch["edges"] += tf.gather(tf.stack([first_nodes, first_nodes], axis=1), edges.value_rowids())

        # Keras weighs a batch's loss by the length of its first input, so that input must have one
        # row per label. It sorts the keys of a plain dict, but not those of an OrderedDict.
        first = ("x", "positions") if "node_labels" in batch else ()
        names = (*first, "node_counts", "edges", *_FEATURES)
        inputs = OrderedDict((name, batch[name]) for name in names if name in batch)
        targets = [batch[name] for name in ("label", "node_labels", "weights") if name in batch]
        return (inputs, *targets) if targets else inputs


def _check_alike(graphs: list[Graph]) -> None:
    if not graphs:
        raise ValueError("`graphs` must hold at least one graph. Received none.")
    expected = _layout(graphs[0], 0)
    for number, graph in enumerate(graphs):
        if _layout(graph, number) != expected:
            raise ValueError(
                "All graphs need the same fields, of the same widths. "
                f"Graph 0 is {graphs[0]}, but graph {number} is {graph}."
            )
    if "node_labels" in expected and not expected.keys() & {"x", "positions"}:
        raise ValueError(
            "Graphs with `node_labels` need `x` or `positions`, by which Keras counts their nodes. "
            f"Pass x=np.ones((num_nodes, 1)) if there are no features. Received: {graphs[0]}"
        )


def _layout(graph: Graph, number: int) -> dict[str, tuple[int, ...]]:
    """Returns the part of each field's shape that does not depend on the graph's size."""
    if not isinstance(graph, Graph):
        raise TypeError(f"graphs[{number}] must be a tf_spline.Graph. Received a {type(graph).__name__}.")
    return {name: a.shape if name == "label" else a.shape[1:] for name, a in graph.arrays().items()}
