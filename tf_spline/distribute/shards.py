"""Cuts each batch into a shard per replica: whole graphs, or else whole rows.

Every worker reads every batch and keeps its own replicas' shards. So it knows the totals by which the loss
is divided without asking the others, and a fingerprint tells whether they all read the same.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_spline.data.labels import count_labels, select_labelled
from tf_spline.distribute import workers

_GRAPH_FIELDS = ("edges", "node_counts", "x", "positions", "pseudo")


class Totals(NamedTuple):
    """Of a whole batch."""

    labels: tf.Tensor  # The number of labelled rows.
    weight: tf.Tensor | None  # The sum of their sample weights.


class ShardedBatch(NamedTuple):
    shards: dict[int, tuple]  # `(inputs, labels, weights or None)` by the number of a local replica.
    whole: tuple
    totals: Totals
    fingerprint: tf.Tensor


def sharded(data: tf.data.Dataset, strategy: tf.distribute.Strategy) -> tf.data.Dataset:
    """Returns a `ShardedBatch` for each batch of `data`."""
    replicas, count = workers.local_replicas(strategy), strategy.num_replicas_in_sync

    @tf.autograph.experimental.do_not_convert
    def cut(*batch: Any) -> ShardedBatch:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(batch)
        shard = _graph_shard if is_graph_batch(inputs) else _row_shard
        whole = inputs, labels, weights
        _, _, counted_weights = select_labelled(labels, None, weights)
        return ShardedBatch(
            {each: shard(*whole, each, count) if count > 1 else whole for each in replicas},
            whole,
            Totals(
                count_labels(labels),
                None if weights is None else tf.reduce_sum(tf.cast(counted_weights, tf.float64)),
            ),
            _fingerprint(batch) if len(replicas) < count else tf.zeros([], tf.int64),
        )

    return data.map(cut).prefetch(1)


def is_graph_batch(inputs: Any) -> bool:
    """Whether `inputs` hold graphs. If so, they must be graphs that can be told apart."""
    if not isinstance(inputs, Mapping) or "edges" not in inputs:
        return False
    if "node_counts" not in inputs or not set(inputs) <= set(_GRAPH_FIELDS):
        raise ValueError(
            "To be cut into whole graphs, a batch needs `edges` and `node_counts`, and can also have "
            f"`x`, `positions` and `pseudo`. Received: {list(inputs)}"
        )
    return True


def _row_shard(inputs: Any, labels: tf.Tensor, weights: tf.Tensor | None, replica: int, count: int) -> tuple:
    rows = _rows(labels)
    part = _part(rows, replica, count)

    def take(values: tf.Tensor) -> tf.Tensor:
        message = (
            "Inputs, labels and weights need one row per example, or graphs a dict like graph_dataset's."
        )
        with tf.control_dependencies([tf.debugging.assert_equal(_rows(values), rows, message)]):
            return values[part]

    return tf.nest.map_structure(take, inputs), labels[part], None if weights is None else take(weights)


def _graph_shard(
    inputs: Any, labels: tf.Tensor, weights: tf.Tensor | None, replica: int, count: int
) -> tuple:
    shard = inputs.copy()  # Of the same type, since Keras orders a dict's keys by its type.
    if "x" in inputs and inputs["x"].shape.rank == 3:  # Signals, which all need the whole graph.
        shard["x"], labels, weights = _row_shard(inputs["x"], labels, weights, replica, count)
        return shard, labels, weights

    node_counts, edges = inputs["node_counts"], inputs["edges"]
    graphs = _part(_rows(node_counts), replica, count)
    firsts = tf.pad(tf.cumsum(tf.cast(node_counts, tf.int32)), [[1, 0]])
    nodes = slice(firsts[graphs.start], firsts[graphs.stop])
    first, end = tf.cast(nodes.start, edges.dtype), tf.cast(nodes.stop, edges.dtype)
    # An edge whose source is in no graph goes to the nearest shard, where the layers will name it.
    sources = tf.clip_by_value(edges[:, 0], 0, tf.cast(firsts[-1] - 1, edges.dtype))
    own_edges = tf.where((first <= sources) & (sources < end))[:, 0]
    for name, values in inputs.items():
        if name in ("edges", "pseudo"):
            shard[name] = tf.gather(values, own_edges)
        else:
            shard[name] = values[graphs if name == "node_counts" else nodes]
    shard["edges"] -= first

    def take(values: tf.Tensor) -> tf.Tensor:
        fits_graphs, fits_nodes = _rows(values) == _rows(node_counts), _rows(values) == firsts[-1]
        # Empty graphs can make both fit. `graph_dataset` puts first an input with a row per label.
        by_graph = fits_graphs if next(iter(inputs)) == "node_counts" else ~fits_nodes
        check = tf.Assert(fits_graphs | fits_nodes, ["Labels and weights need a row per graph or per node."])
        with tf.control_dependencies([check]):
            return tf.cond(by_graph, lambda: values[graphs], lambda: values[nodes])

    labels = tf.nest.map_structure(take, labels, expand_composites=True)  # With their mask, if any.
    return shard, labels, None if weights is None else take(weights)


def _part(size: tf.Tensor, replica: int, count: int) -> slice:
    """Parts differ by at most one in length, and replica 0 has the longest."""
    return slice(*((size * each + count - 1) // count for each in (replica, replica + 1)))


def _rows(values: tf.Tensor) -> tf.Tensor:
    return tf.shape(values)[0]


def _fingerprint(batch: Any) -> tf.Tensor:
    """A positive number below 2^40, which leaves room for a sum over replicas."""
    tensors = tf.nest.flatten(batch, expand_composites=True)
    parts = [tf.fingerprint(values[None]) for values in tensors if values is not None]
    return tf.bitcast(tf.fingerprint(tf.concat(parts, axis=1))[0], tf.int64) % (2**40 - 1) + 1
