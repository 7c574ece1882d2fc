"""Collective operations between workers. Every worker must make the same calls in the same order."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_spline.storage import digest

_CHUNK = 16_384  # Values per collective op in `concatenate`.


def broadcast(strategy: tf.distribute.Strategy, content: bytes) -> bytes:
    """Returns the chief's `content` on every worker, and so also waits for the chief.

    >>> tf_spline.distribute.broadcast(tf.distribute.get_strategy(), b"chief")
    b'chief'
    """
    if not has_several_workers(strategy):
        return content
    size = int(_from_chief(strategy, np.int64(len(content))))
    # All devices can add int64, and adding zeros is lossless.
    words = np.frombuffer(content[:size].ljust(size + 8 - size % 8), np.int64)
    return _from_chief(strategy, words).tobytes()[:size]


def same_on_all_workers(strategy: tf.distribute.Strategy, content: bytes) -> bool:
    """Whether every worker passed the same `content`. All get the same answer."""
    local = digest(content).encode()
    return not any_worker(strategy)(broadcast(strategy, local) != local)


def any_worker(strategy: tf.distribute.Strategy) -> Callable[[bool], bool]:
    """Returns a function that tells whether its argument is true on at least one worker."""
    if not has_several_workers(strategy):
        return bool
    traced = tf.function(
        lambda local: total(strategy, local), autograph=False
    )  # An eager sum starts threads.
    count = traced.get_concrete_function(tf.TensorSpec([], tf.int64))
    return lambda condition: bool(count(tf.constant(int(condition), tf.int64)).numpy())


def total(strategy: tf.distribute.Strategy, value: tf.Tensor) -> tf.Tensor:
    """An all-reduce: the sum over all replicas, each of which adds its worker's `value`."""
    values = strategy.experimental_distribute_values_from_function(lambda _: value)
    return strategy.reduce("SUM", values, axis=None)


def concatenate(strategy: tf.distribute.Strategy, per_replica: Any) -> tf.Tensor:
    """An all-gather: concatenates the rows of all replicas, in their order.

    A collective op keeps the shape of its first call, so `strategy.gather` fails when sizes vary. Here each
    worker zero-pads its rows to the full length, and the result is all-reduced in chunks of a fixed size.
    """
    local = tf.concat(strategy.experimental_local_results(per_replica), axis=0)
    if not has_several_workers(strategy):
        return local
    first = local_replicas(strategy)[0]

    def sum_over_workers(value: tf.Tensor) -> tf.Tensor:
        values = strategy.experimental_distribute_values_from_function(
            lambda context: value if context.replica_id_in_sync_group == first else tf.zeros_like(value)
        )
        return strategy.reduce("SUM", values, axis=None)

    shape, row_size = tf.shape(local, tf.int64), tf.reduce_prod(tf.shape(local, tf.int64)[1:])
    rows = sum_over_workers(tf.one_hot(first, strategy.num_replicas_in_sync, on_value=shape[0]))
    start, size = tf.reduce_sum(rows[:first]) * row_size, tf.reduce_sum(rows) * row_size
    flat = tf.cast(tf.reshape(local, [-1]), tf.float64 if local.dtype == tf.float64 else tf.float32)
    padded = tf.pad(flat, [[start, size + -size % _CHUNK - start - shape[0] * row_size]])
    summed = tf.map_fn(sum_over_workers, tf.reshape(padded, [-1, _CHUNK]), parallel_iterations=1)
    joined = tf.reshape(tf.reshape(summed, [-1])[:size], tf.concat([[tf.reduce_sum(rows)], shape[1:]], 0))
    return tf.ensure_shape(tf.cast(joined, local.dtype), [None, *local.shape[1:]])


def has_several_workers(strategy: tf.distribute.Strategy) -> bool:
    return len(local_replicas(strategy)) < strategy.num_replicas_in_sync


def local_replicas(strategy: tf.distribute.Strategy) -> tuple[int, ...]:
    """The ids of this worker's replicas. The chief has replica 0."""
    ids: list[int] = []
    strategy.experimental_distribute_values_from_function(
        lambda context: ids.append(context.replica_id_in_sync_group)
    )
    return tuple(ids)


def _from_chief(strategy: tf.distribute.Strategy, value: np.ndarray | np.int64) -> np.ndarray:
    values = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(value * (context.replica_id_in_sync_group == 0))
    )
    return strategy.reduce("SUM", values, axis=None).numpy()
