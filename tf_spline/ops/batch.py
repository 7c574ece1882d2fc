"""Validates the fields of a batch of graphs in stock ops. Ids are int32, as LiteRT's segment ops need."""

import tensorflow as tf

from tf_spline.ops import guards
from tf_spline.ops.arguments import as_indices
from tf_spline.ops.shapes import Size


def graph_of_nodes(node_counts: tf.Tensor, per_node: tf.Tensor | None = None) -> tf.Tensor:
    """Returns each node's graph number, `[N]`, having checked `node_counts` against `per_node`."""
    counts = tf.cast(as_indices("`node_counts`", node_counts), tf.int64)
    total = tf.reduce_sum(counts)
    rows = total if per_node is None else tf.shape(per_node, tf.int64)[0]
    in_range = tf.reduce_all((counts >= 0) & (counts < tf.int32.max)) & (total < tf.int32.max)
    is_valid = in_range & (total == rows)
    message = "`node_counts` must be non-negative and add up to the {rows} nodes. Received: {counts}"
    counts = guards.require(is_valid, counts, message, lambda: {"rows": rows, "counts": counts})
    # XLA and LiteRT drop the assertion, so an invalid count must not be used as a size.
    nodes = tf.where(is_valid, total, 1) if per_node is None else rows
    return graph_numbers(tf.cast(counts, tf.int32), tf.cast(nodes, tf.int32))


def graph_numbers(node_counts: tf.Tensor, nodes: Size) -> tf.Tensor:
    """`graph_of_nodes` without validation, as a prefix sum over the graphs' ends."""
    ends = tf.math.unsorted_segment_sum(tf.ones_like(node_counts), tf.cumsum(node_counts), nodes + 1)
    return tf.cumsum(ends[:-1])


def checked_edges(edges: tf.Tensor, node_graphs: tf.Tensor) -> tf.Tensor:
    """Returns the edges, having checked that each joins two nodes of one graph."""
    edges = guards.require_shape("edges", as_indices("`edges`", edges), [None, 2], "source and target")
    edges = guards.require_ids("Node ids", "edges", edges, tf.size(node_graphs))
    stays = tf.equal(*tf.split(tf.gather(node_graphs, edges), 2, axis=1))
    return guards.require_each(stays, "edges", edges, "An edge must stay within one graph of `node_counts`")


def checked_weights(node_weights: tf.Tensor, nodes: Size, dtype: str) -> tf.Tensor:
    """Returns the weights as `dtype`, having checked that each node has a finite, non-negative one."""
    weights = guards.require_shape("node_weights", tf.cast(node_weights, dtype), [nodes], "one per node")
    is_valid = (weights >= 0) & (weights <= weights.dtype.max)
    rule = "`node_weights` must be finite and non-negative"
    return guards.require_each(is_valid, "node_weights", weights, rule)
