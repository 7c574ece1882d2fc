"""A robust estimate of a graph's edge length, which ignores a few very long or short edges.

The typical length is an M-estimate of the location of the log lengths. It starts from their mean, and is
reweighted twice to suppress outliers. Unlike a median, it needs no sort and is differentiable.
"""

import math

import tensorflow as tf

from tf_spline.ops import segments

_TYPICAL_LENGTHS = 3  # From the kernel's centre to its border. In common meshes, 99.9% of the edges fit.
_OUTLIER_LOG_RATIO = 2.0  # An edge this far from the estimate, a factor of 7.4, has half the weight.
_REWEIGHTINGS = 2


def robustly_scaled(offsets: tf.Tensor, graphs: tf.Tensor, num_graphs: tf.Tensor) -> tf.Tensor:
    """Divides each offset by its graph's scale, or by its own largest component if that is larger."""
    largest = tf.reduce_max(tf.abs(offsets), axis=1, keepdims=True)
    has_length = largest > 0
    largest = tf.where(has_length, largest, 1.0)
    # Squaring the offsets themselves could overflow.
    squares = tf.reduce_sum(tf.square(offsets / largest), axis=1, keepdims=True)
    log_lengths = tf.math.log(largest) + tf.math.log(tf.where(has_length, squares, 1.0)) / 2

    def graph_mean(weights: tf.Tensor) -> tf.Tensor:
        weights = tf.where(has_length, weights, 0.0)
        sums = segments.segment_sum(tf.concat([weights * log_lengths, weights], 1), graphs, num_graphs)
        return segments.gather(sums[:, :1] / tf.where(sums[:, 1:] > 0, sums[:, 1:], 1.0), graphs)

    log_typical = graph_mean(tf.ones_like(log_lengths))
    for _ in range(_REWEIGHTINGS):
        fourth_powers = tf.square(tf.square((log_lengths - log_typical) / _OUTLIER_LOG_RATIO))
        log_typical = graph_mean(1 / (1 + tf.square(fourth_powers)))
    return offsets / tf.maximum(tf.exp(log_typical + math.log(_TYPICAL_LENGTHS)), largest)
