"""Reductions over the rows that share an id. Features are `[rows, signals, channels]` throughout."""

import tensorflow as tf

from tf_spline.ops.shapes import Size, sizes


def counts(ids: tf.Tensor, count: Size, dtype: tf.DType = tf.int32) -> tf.Tensor:
    return tf.cast(tf.math.unsorted_segment_sum(tf.ones_like(ids, tf.int32), ids, count), dtype)


def sums_to_means(sums: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    return sums / tf.reshape(tf.maximum(counts(ids, sizes(sums)[0], sums.dtype), 1), (-1, 1, 1))


def maximum(values: tf.Tensor, ids: tf.Tensor, count: Size) -> tf.Tensor:
    """Unlike TensorFlow's, this lets a NaN win, gives 0 for no rows, and lets only the first of a tie win."""
    keys, limits = tf.stop_gradient(values), values.dtype
    # A NaN counts as infinite, and an infinity as the largest finite number.
    keys = tf.where(tf.equal(keys, keys), tf.clip_by_value(keys, limits.min, limits.max), float("inf"))
    is_largest = tf.equal(keys, tf.gather(tf.math.unsorted_segment_max(keys, ids, count), ids))
    winners = tf.math.unsorted_segment_min(tf.where(is_largest, _row_numbers(keys), tf.int32.max), ids, count)
    return at_winners(values, ids, winners)


def at_winners(values: tf.Tensor, ids: tf.Tensor, winners: tf.Tensor) -> tf.Tensor:
    """For each id, signal and channel, the value in the row that `winners` names, or 0 if it names none."""
    wins = tf.equal(tf.gather(winners, ids), _row_numbers(values))
    return tf.math.unsorted_segment_sum(tf.where(wins, values, 0.0), ids, sizes(winners)[0])


def _row_numbers(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.range(sizes(values)[0]), (-1, 1, 1))
