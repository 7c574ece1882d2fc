"""The spline convolution in stock TensorFlow ops, in the ways that a skilled user might write it."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf


class Taps(NamedTuple):
    basis: tf.Tensor  # [E, S]
    index: tf.Tensor  # [E, S]
    sources: tf.Tensor  # [E]
    targets: tf.Tensor  # [E]


def _nodes(x: tf.Tensor) -> int | tf.Tensor:
    return x.shape[0] or tf.shape(x)[0]


def _times_weights(slots: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    stacked = tf.reshape(weight, (-1, weight.shape[2]))
    return tf.reshape(slots, (-1, stacked.shape[0])) @ stacked


def aggregate_first(x: tf.Tensor, weight: tf.Tensor, taps: Taps) -> tf.Tensor:
    count = weight.shape[0]
    terms = taps.basis[:, :, None] * tf.gather(x, taps.sources)[:, None]
    slots = tf.math.unsorted_segment_sum(terms, taps.targets[:, None] * count + taps.index, _nodes(x) * count)
    return _times_weights(slots, weight)


def sparse(x: tf.Tensor, weight: tf.Tensor, taps: Taps) -> tf.Tensor:
    count, nodes = weight.shape[0], _nodes(x)
    rows = taps.targets[:, None] * count + taps.index
    cells = tf.stack([rows, tf.broadcast_to(taps.sources[:, None], tf.shape(rows))], -1)
    matrix = tf.SparseTensor(
        tf.cast(tf.reshape(cells, (-1, 2)), tf.int64),
        tf.reshape(taps.basis, [-1]),
        tf.cast([nodes * count, nodes], tf.int64),
    )
    return _times_weights(tf.sparse.sparse_dense_matmul(matrix, x), weight)


def transform_first(
    x: tf.Tensor, weight: tf.Tensor, taps: Taps, reduce: Callable = tf.math.unsorted_segment_sum
) -> tf.Tensor:
    table = tf.reshape(tf.einsum("ni,kio->nko", x, weight), (-1, weight.shape[2]))
    rows = tf.gather(table, taps.sources[:, None] * weight.shape[0] + taps.index)
    return reduce(tf.reduce_sum(taps.basis[:, :, None] * rows, 1), taps.targets, _nodes(x))


def maximum(x: tf.Tensor, weight: tf.Tensor, taps: Taps) -> tf.Tensor:
    """For graphs in which every node has an incoming edge."""
    return transform_first(x, weight, taps, tf.math.unsorted_segment_max)
