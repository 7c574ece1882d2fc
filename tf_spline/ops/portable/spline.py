"""The spline convolution.

A small kernel gets a dense table with a row for each (node, weight index) pair, and one matrix product. For a
large kernel most of that table would be empty, so the edges are sorted into blocks that share their weights.
Either way, memory is a few times that of the taps times the channels.
"""

import math

import tensorflow as tf

from tf_spline.ops import dense, guards
from tf_spline.ops.portable import segments
from tf_spline.ops.portable.spline_basis import spline_basis
from tf_spline.ops.segments import Blocks, gather, laid_out_like, rows_first, segment_sum
from tf_spline.ops.shapes import Size, columns, sizes
from tf_spline.ops.spline_grid import Grid

_TYPICAL_DEGREE = 8  # edges per node. The form is chosen before any graph is seen.


@guards.nan_if_invalid
def spline_weighting(x: tf.Tensor, weight: tf.Tensor, basis: tf.Tensor, weight_index: tf.Tensor) -> tf.Tensor:
    x = guards.require_shape("x", x, [None, None], "edges, input channels")
    edges, channels = sizes(x)
    weight = guards.require_shape("weight", weight, [None, channels, None], "weights, channels of x, outputs")
    basis = guards.require_shape("basis", basis, [edges, None], "rows of x, taps")
    weight_index = guards.require_shape("weight_index", weight_index, sizes(basis), "that of basis")
    (weights, _, filters), taps = sizes(weight), sizes(basis)[1]
    weight_index = guards.require_ids("weight_index", "weight_index", weight_index, weights)
    # These indices need not come from a grid, so each tap counts as an edge of its own.
    sources = tf.reshape(tf.broadcast_to(tf.expand_dims(tf.range(edges), 1), (edges, taps)), [-1])
    basis, weight_index = tf.reshape(basis, (-1, 1)), tf.reshape(weight_index, (-1, 1))
    features = rows_first(tf.cast(x, weight.dtype))
    products = _messages_in_blocks(features, weight, sources, basis, weight_index, weights)
    return tf.cast(tf.reduce_sum(tf.reshape(products, (edges, taps, filters)), axis=1), x.dtype)


@guards.nan_if_invalid
def spline_conv(
    x: tf.Tensor,
    edges: tf.Tensor,
    pseudo: tf.Tensor,
    weight: tf.Tensor,
    grid: Grid,
    aggregation: str,
    num_targets: tf.Tensor,
) -> tf.Tensor:
    features, count = rows_first(tf.cast(x, weight.dtype)), _as_int32(num_targets)
    nodes, _, channels = sizes(features)
    meaning = "product of kernel_size, channels of x, output channels"
    weight = guards.require_shape("weight", weight, [grid.weights, channels, None], meaning)
    edges = guards.require_shape("edges", edges, [None, 2], "transpose an edge index of shape [2, E]")
    pseudo = guards.require_shape("pseudo", pseudo, [sizes(edges)[0], None], "a row per edge")
    edges = guards.require_ids("Sources and targets", "edges", edges, [nodes, count])
    sources, targets = columns(edges)
    basis, index = spline_basis(pseudo, grid)

    inputs, outputs = (size or 1 for size in weight.shape[1:])
    sums_first = aggregation != "max" and inputs <= outputs
    table_per_node = grid.weights * (inputs if sums_first else outputs)
    reduce = segments.maximum if aggregation == "max" else segment_sum
    if table_per_node > _TYPICAL_DEGREE * grid.taps * inputs:
        messages = _messages_in_blocks(features, weight, sources, basis, index, math.prod(grid.cells))
        out = reduce(messages, targets, count)
    elif sums_first:
        out = _sum_then_multiply(_weighted_sources(features, sources, basis), weight, targets, index, count)
    else:
        out = reduce(_messages_from_table(features, weight, sources, basis, index), targets, count)
    if aggregation == "mean":
        out = segments.sums_to_means(out, targets)
    return tf.cast(laid_out_like(x, out), x.dtype)


def _as_int32(num_targets: tf.Tensor) -> tf.Tensor:
    if num_targets.dtype == tf.int32 and tf.get_static_value(num_targets) != tf.int32.max:
        return num_targets
    fits = (num_targets >= 0) & (num_targets < tf.int32.max)
    message = f"num_targets must be from 0 to {tf.int32.max - 1}, got {{value}}"
    return tf.cast(guards.require(fits, num_targets, message, lambda: {"value": num_targets}), tf.int32)


def _table_rows(nodes: tf.Tensor, signals: Size, index: tf.Tensor, weights: Size) -> tf.Tensor:
    """`[edges, signals, taps]`: the taps' rows in a table `[nodes * signals * weights, channels]`."""
    firsts = (tf.expand_dims(nodes, 1) * signals + tf.range(signals)) * weights
    return tf.expand_dims(firsts, 2) + tf.expand_dims(index, 1)


def _weighted_sources(x: tf.Tensor, sources: tf.Tensor, basis: tf.Tensor) -> tf.Tensor:
    """`[edges, signals, taps, channels]`: the source's features times the value of each tap."""
    return tf.expand_dims(gather(x, sources), 2) * _for_each_signal(basis, sizes(x)[1])


def _for_each_signal(basis: tf.Tensor, signals: Size) -> tf.Tensor:
    """`[edges, signals, taps, 1]`. The gradient of a plain broadcast is inaccurate over many signals."""
    if isinstance(signals, int) and signals == 1:
        return tf.reshape(basis, (-1, 1, basis.shape[1], 1))
    copies = gather(tf.expand_dims(basis, 0), tf.zeros([signals], tf.int32))
    return tf.expand_dims(tf.transpose(copies, (1, 0, 2)), 3)


def _sum_then_multiply(
    terms: tf.Tensor, weight: tf.Tensor, targets: tf.Tensor, index: tf.Tensor, count: Size
) -> tf.Tensor:
    (edges, signals, taps, channels), (weights, _, filters) = sizes(terms), sizes(weight)
    rows = Blocks(targets, count)  # A high-degree node is split over several rows, for an accurate sum.
    slots = tf.math.unsorted_segment_sum(
        tf.reshape(terms, (edges * signals * taps, channels)),
        tf.reshape(_table_rows(rows.ids, signals, index, weights), [-1]),
        rows.count * signals * weights,
    )
    slots = tf.reshape(slots, (rows.count * signals, weights * channels))
    products = dense.matmul(slots, tf.reshape(weight, (weights * channels, filters)))
    return rows.merge(tf.reshape(products, (rows.count, signals, filters)))


def _messages_from_table(
    x: tf.Tensor, weight: tf.Tensor, sources: tf.Tensor, basis: tf.Tensor, index: tf.Tensor
) -> tf.Tensor:
    (nodes, signals, channels), (weights, _, filters) = sizes(x), sizes(weight)
    matrix = tf.reshape(tf.transpose(weight, (1, 0, 2)), (channels, weights * filters))
    rows = Blocks(sources, nodes)  # Likewise, for an accurate sum of its gradient.
    table = dense.matmul(tf.reshape(rows.replicate(x), (rows.count * signals, channels)), matrix)
    table = tf.reshape(table, (rows.count * signals * weights, filters))
    products = tf.gather(table, _table_rows(rows.ids, signals, index, weights))
    return tf.reduce_sum(products * _for_each_signal(basis, signals), axis=2)


def _messages_in_blocks(
    x: tf.Tensor, weight: tf.Tensor, sources: tf.Tensor, basis: tf.Tensor, index: tf.Tensor, cells: Size
) -> tf.Tensor:
    """Groups edges by their first weight index, which determines the rest, into at most `cells` groups."""
    (_, signals, channels), (weights, _, filters), (edges, taps) = sizes(x), sizes(weight), sizes(basis)
    groups = tf.minimum(cells, edges)
    # This length trades padding rows in each group against weight copies in each block.
    per_group = tf.cast(edges // tf.maximum(groups, 1), tf.float32)
    length = tf.cast(tf.sqrt(per_group * tf.cast(filters, tf.float32)), tf.int32)
    length = tf.minimum(length, dense.PRODUCT_ROWS // tf.maximum(signals, 1)) + 1  # for an accurate gradient
    blocks = (edges + groups * (length - 1)) // length

    order = tf.argsort(index[:, 0], stable=True)
    group = tf.gather(index[:, 0], order)
    padding_before = tf.cumsum(-segments.counts(group, weights) % length, exclusive=True)
    places = tf.range(edges) + tf.gather(padding_before, group)
    edge_at = tf.math.unsorted_segment_sum(order, places, blocks * length)  # Padding repeats edge 0.

    terms = _weighted_sources(x, tf.gather(sources, edge_at), tf.gather(basis, edge_at))
    block_index = tf.gather(index, tf.gather(edge_at, tf.range(blocks) * length))
    matrices = gather(tf.reshape(weight, (weights, channels * filters)), tf.reshape(block_index, [-1]))
    products = tf.matmul(
        tf.reshape(terms, (blocks, length * signals, taps * channels)),
        tf.reshape(matrices, (blocks, taps * channels, filters)),
    )
    place_of = tf.math.unsorted_segment_sum(places, order, edges)
    return tf.gather(tf.reshape(products, (blocks * length, signals, filters)), place_of)
