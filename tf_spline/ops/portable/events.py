"""The event graph by brute force within a band of time, with the rounding and ties of cc/search/events.h."""

import math

import tensorflow as tf

from tf_spline.ops import batch, guards
from tf_spline.ops.portable.graph import reject_xla
from tf_spline.ops.portable.search import nearest, squared_distances

_MAX_PIXEL_VALUE = 2**30  # as in cc/search/events.h
_MAX_BLOCK_TARGETS, _BLOCK_DISTANCES = 256, 2**20


@guards.nan_if_invalid
def event_graph(
    events: tf.Tensor,
    node_counts: tf.Tensor,
    history: tf.Tensor,
    radius: tf.Tensor,
    max_squared_distance: tf.Tensor,
    scale: tf.Tensor,
    k: int,
    dtype: tf.DType,
) -> tuple[tf.Tensor, tf.Tensor]:
    """Compares a block of targets at a time with the events from the first that is within reach."""
    reject_xla()
    planes, graphs = _validated(events, node_counts)
    count, origin = tf.size(graphs), tf.zeros((3, 1, 1), tf.float64)

    def offsets(sources: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """`[3, ...]`: the scaled differences, for ids of two axes that broadcast."""
        at_sources, at_targets = tf.gather(planes, sources, axis=1), tf.gather(planes, targets, axis=1)
        differences = tf.cast(at_sources - at_targets, tf.float64)
        has_wrapped = (at_sources < at_targets) & (differences > 0)  # 2^63 or more apart
        return tf.where(has_wrapped, differences - 2.0**64, differences) * scale[:, None, None]

    def search_block(first: tf.Tensor, oldest: tf.Tensor, edges: tf.Tensor) -> tuple[tf.Tensor, ...]:
        ages = offsets(tf.range(oldest, first)[None], first[None, None])[2, 0]
        is_expired = (tf.square(ages) > max_squared_distance) | (graphs[oldest:first] != graphs[first])
        oldest += tf.reduce_sum(tf.cast(is_expired, tf.int32))
        size = tf.clip_by_value(_BLOCK_DISTANCES // (first - oldest + 1), 1, _MAX_BLOCK_TARGETS)
        end = tf.minimum(first + size, count)
        sources, targets = tf.range(oldest, end)[None], tf.range(first, end)[:, None]
        distances = squared_distances(offsets(sources, targets), origin)
        is_allowed = tf.gather(planes[2], sources) < tf.gather(planes[2], targets)
        is_allowed &= tf.equal(tf.gather(graphs, sources), tf.gather(graphs, targets))
        is_allowed &= distances <= max_squared_distance
        found = nearest(tf.where(is_allowed, distances, math.inf), k) + tf.stack([oldest, first])
        return end, oldest, tf.concat([edges, found], 0)

    *_, edges = tf.while_loop(
        lambda first, *_: first < count,
        search_block,
        (history, tf.constant(0), tf.zeros((0, 2), tf.int32)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([]), tf.TensorShape([None, 2])),
        parallel_iterations=1,
    )
    pseudo = tf.transpose(offsets(edges[:, :1], edges[:, 1:])[:, :, 0]) / (2 * radius) + 0.5
    return edges - tf.stack([0, history]), tf.cast(tf.clip_by_value(pseudo, 0, 1), dtype)


def _validated(events: tf.Tensor, node_counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns x, y and t as `[3, N]`, and each event's graph."""
    pixels, times = events[:, :2], events[:, 2]
    graphs = batch.graph_of_nodes(node_counts, events)
    in_range = (pixels >= -_MAX_PIXEL_VALUE) & (pixels <= _MAX_PIXEL_VALUE)
    rule = f"Pixel coordinates must be at most {_MAX_PIXEL_VALUE} in magnitude"
    events = guards.require_each(in_range, "events", events, rule)
    before = tf.maximum(tf.range(tf.size(times)) - 1, 0)
    in_order = (tf.gather(times, before) <= times) | (tf.gather(graphs, before) != graphs)
    events = guards.require_each(in_order, "events", events, "Each graph's events must be sorted by time")
    return tf.transpose(events[:, :3]), graphs
