"""The graph of an event camera's recording, built from per-pixel queues."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tf_spline.ops import guards, mode
from tf_spline.ops.arguments import as_indices
from tf_spline.ops.library import native
from tf_spline.ops.portable import events as portable
from tf_spline.ops.search import squared_radius

MAX_NEIGHBORS, MAX_REACH = 256, 128  # as in cc/search/events.h

tf.no_gradient("TfSplineEventGraph")


def event_graph(
    events: tf.Tensor,
    node_counts: tf.Tensor,
    radius: float,
    k: int,
    scale: Sequence[float],
    history: int | tf.Tensor = 0,
    dtype: str = "float32",
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the edges and pseudo-coordinates that `tf_spline.layers.EventGraph` describes.

    Args:
        events: `[N, 3 or more]` whole numbers, starting with x, y and t.
        node_counts: `[G]`.
        radius: the largest distance, inclusive.
        k: the most neighbours of an event.
        scale: for x, y and t.
        history: how many of the first events are only sources. The targets are numbered from the next.
        dtype: of the pseudo-coordinates.
    """
    counts = tf.cast(as_indices("`node_counts`", node_counts), tf.int64)
    given = _whole_numbers(events), counts, tf.cast(history, tf.int32), tf.constant(radius, tf.float64)
    factors = tf.constant(scale, tf.float64)
    if mode.is_portable():
        return portable.event_graph(
            *given, squared_radius(radius, tf.float64), factors, k, tf.as_dtype(dtype)
        )
    edges, pseudo = native.tf_spline_event_graph(*given, factors, k=k, T=dtype)
    return edges, pseudo


def _whole_numbers(events: tf.Tensor) -> tf.Tensor:
    """As int64. Floats must be small enough that they cannot have been rounded."""
    events = tf.convert_to_tensor(events)
    if events.dtype.is_floating:
        bits = {tf.float32: 24, tf.float64: 53}.get(events.dtype, 8)
        events = events[:, :3]
        is_exact = (tf.floor(events) == events) & (tf.abs(events) <= np.exp2(bits))
        rule = f"`events` of type {events.dtype.name} must be whole numbers up to 2^{bits}: use int64"
        events = guards.require_each(is_exact, "events", events, rule)
    return tf.cast(events, tf.int64)
