"""Splits each batch into a shard per replica: whole graphs, or else whole rows.

Every worker reads every batch and keeps its own replicas' shards. So it knows the totals by which the loss
is divided without communication, and a fingerprint tells whether all workers read the same data.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_spline.data.graph import ID_INPUTS, INPUT_ROWS
from tf_spline.data.input_order import is_graph_inputs, members
from tf_spline.distribute import workers


class ShardedBatch(NamedTuple):
    shards: dict[int, tuple]  # `(inputs, labels, weights or None)` by the number of a local replica.
    whole: tuple
    fingerprint: tf.Tensor


def sharded(data: tf.data.Dataset, strategy: tf.distribute.Strategy) -> tf.data.Dataset:
    """Returns a `ShardedBatch` for each batch of `data`."""
    replicas, count = workers.local_replicas(strategy), strategy.num_replicas_in_sync

    @tf.autograph.experimental.do_not_convert
    def split(*batch: Any) -> ShardedBatch:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(batch)
        shard = _graph_shard if is_graph_batch(inputs) else _row_shard
        whole = inputs, labels, weights
        return ShardedBatch(
            {each: shard(*whole, each, count) if count > 1 else whole for each in replicas},
            whole,
            _fingerprint(batch) if len(replicas) < count else tf.zeros([], tf.int64),
        )

    return data.map(split).prefetch(1)


def is_graph_batch(inputs: Any) -> bool:
    """Whether `inputs` hold graphs, or pairs of them. If so, each row must belong to a known graph."""
    if not any(map(is_graph_inputs, members(inputs))):
        return False
    for each in members(inputs):
        names = list(each) if is_graph_inputs(each) else []
        needs_edges = any(INPUT_ROWS.get(name) == "edge" for name in names)
        if not {"node_counts", *(["edges"] if needs_edges else [])} <= set(names) <= set(INPUT_ROWS):
            raise ValueError(
                "To be split into whole graphs, a batch needs `node_counts`, `edges` if it has values per "
                f"edge, and no inputs other than {list(INPUT_ROWS)}. Received: {names or each}"
            )
    return True


def _row_shard(inputs: Any, labels: Any, weights: Any, replica: int, count: int) -> tuple:
    rows = _rows(tf.nest.flatten(labels, expand_composites=True)[0])
    part = _replica_slice(rows, replica, count)

    def take(values: tf.Tensor) -> tf.Tensor:
        message = (
            "Inputs, labels and weights need one row per example, or graphs a dict like graph_dataset's."
        )
        with tf.control_dependencies([tf.debugging.assert_equal(_rows(values), rows, message)]):
            return values[part]

    return _map_tensors(take, (inputs, labels, weights))


def _graph_shard(inputs: Any, labels: Any, weights: Any, replica: int, count: int) -> tuple:
    graphs = members(inputs)
    if all("x" in each and each["x"].shape.rank == 3 for each in graphs):  # Signals share the whole graph.
        signals, labels, weights = _row_shard([each["x"] for each in graphs], labels, weights, replica, count)
        shards = [_updated(each, {"x": x}) for each, x in zip(graphs, signals, strict=True)]
    else:
        chosen = _replica_slice(_rows(graphs[0]["node_counts"]), replica, count)
        shards = [_select_graphs(each, chosen) for each in graphs]
        labels, weights = _map_tensors(lambda each: _select_labels(each, graphs, chosen), (labels, weights))
    return tuple(shards) if isinstance(inputs, tuple) else shards[0], labels, weights


def _select_graphs(inputs: Any, chosen: slice) -> Any:
    """The inputs of a range of graphs, as a batch of their own."""
    total, nodes = _node_range(inputs, chosen)
    id_rows = {}
    for name in ID_INPUTS:
        if name in inputs:
            # A row whose first node is in no graph goes to the nearest shard, where the layers report it.
            ids = tf.clip_by_value(tf.cast(inputs[name][:, 0], tf.int64), 0, tf.cast(total - 1, tf.int64))
            ids = tf.cast(ids, tf.int32)
            id_rows[INPUT_ROWS[name]] = tf.where((nodes.start <= ids) & (ids < nodes.stop))[:, 0]

    def select(name: str, values: tf.Tensor) -> tf.Tensor:
        if (kind := INPUT_ROWS[name]) not in id_rows:
            return values[chosen if kind == "graph" else nodes]
        values = tf.gather(values, id_rows[kind])
        return values - tf.cast(nodes.start, values.dtype) if name in ID_INPUTS else values

    return _updated(inputs, {name: select(name, values) for name, values in inputs.items()})


def _select_labels(values: tf.Tensor, graphs: tuple, chosen: slice) -> tf.Tensor:
    """The labels of a range of graphs, given a row per graph or per node of one member of the batch."""
    # Several lengths can fit by chance. `graph_dataset` then tells: its first input has a row per label.
    preferred = [_node_range(each, chosen) for each in graphs if next(iter(each)) != "node_counts"]
    others = [_node_range(each, chosen) for each in graphs if next(iter(each)) == "node_counts"]
    candidates = [*preferred, (_rows(graphs[0]["node_counts"]), chosen), *others]
    fits = tf.stack([total for total, _ in candidates]) == _rows(values)
    first_fit = tf.reduce_min(tf.where(fits, tf.range(len(candidates)), len(candidates) - 1))
    start, stop = tf.unstack(tf.stack([[rows.start, rows.stop] for _, rows in candidates])[first_fit])
    check = tf.Assert(tf.reduce_any(fits), ["Labels and weights need a row per graph or per node."])
    with tf.control_dependencies([check]):
        return values[start:stop]


def _node_range(inputs: Any, chosen: slice) -> tuple[tf.Tensor, slice]:
    """The number of all nodes, and the nodes of a range of graphs."""
    firsts = tf.pad(tf.cumsum(tf.cast(inputs["node_counts"], tf.int32)), [[1, 0]])
    return firsts[-1], slice(firsts[chosen.start], firsts[chosen.stop])


def _map_tensors(function: Callable[[tf.Tensor], tf.Tensor], structure: Any) -> Any:
    """Also maps the mask of `MaskedLabels`. None stays None."""
    return tf.nest.map_structure(
        lambda values: None if values is None else function(values), structure, expand_composites=True
    )


def _updated(inputs: Any, changes: dict) -> Any:
    """A copy of the same type, since Keras orders a dict's keys by its type."""
    return type(inputs)({**inputs, **changes})


def _replica_slice(size: tf.Tensor, replica: int, count: int) -> slice:
    """Parts differ by at most one in length, and replica 0 has the longest."""
    return slice(*((size * each + count - 1) // count for each in (replica, replica + 1)))


def _rows(values: tf.Tensor) -> tf.Tensor:
    return tf.shape(values)[0]


def _fingerprint(batch: Any) -> tf.Tensor:
    """A positive number below 2^40, which leaves room for a sum over replicas."""
    tensors = tf.nest.flatten(batch, expand_composites=True)
    parts = [tf.fingerprint(values[None]) for values in tensors if values is not None]
    return tf.bitcast(tf.fingerprint(tf.concat(parts, axis=1))[0], tf.int64) % (2**40 - 1) + 1
