"""The denominators of means that are weighted by node, in stock ops."""

import tensorflow as tf

from tf_spline.ops import segments
from tf_spline.ops.shapes import Size, columns


def divide_by_totals(sums: tf.Tensor, totals: tf.Tensor) -> tf.Tensor:
    """Divides weighted sums, `[..., M, C]`, by their total weights, `[M]`. Where these are 0, so are both."""
    return sums / tf.expand_dims(tf.where(totals > 0, totals, tf.ones_like(totals)), 1)


def neighbor_totals(weights: tf.Tensor, edges: tf.Tensor, num_targets: Size) -> tf.Tensor:
    """`[num_targets]`: the sum of the source's weight over the edges into each target."""
    # The convolution on the same edges reports ids that are out of range, with a clearer message.
    last_ids = tf.stack([tf.size(weights), num_targets]) - 1
    edges = tf.clip_by_value(tf.cast(tf.ensure_shape(edges, [None, 2]), tf.int32), 0, last_ids)
    sources, targets = columns(edges)
    return segments.segment_sum(segments.gather(weights, sources), targets, num_targets)
