"""Training batches that draw each example as often as its weight asks, which balances the classes."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf


def balanced_batches(rows: np.ndarray, labels: np.ndarray, size: int, seed: int) -> tf.data.Dataset:
    """Endless batches of `rows`, whose `labels` all come equally often. An epoch has `len(rows)` draws."""

    def epochs() -> Iterator[np.ndarray]:
        rng, weights = np.random.default_rng(seed), 1 / np.bincount(labels)[labels]
        while True:
            yield rows[epoch_batches(labels, weights, size, rng)]

    signature = tf.TensorSpec((None, size), tf.int64)
    return tf.data.Dataset.from_generator(epochs, output_signature=signature).unbatch()


def epoch_batches(
    targets: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """`[steps, size]` indices, in which each comes as often as its weight asks, rounded up or down.

    Every batch spans the range of the targets. Batch normalisation would otherwise take away the mean of a
    batch that happened to be all old or all ill, which is the very thing to learn.
    """
    count = math.ceil(len(targets) / size) * size
    order = np.lexsort((rng.random(len(targets)), targets))
    ends = np.cumsum(weights[order])
    drawn = order[np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) * ends[-1] / count)]
    return rng.permuted(drawn.reshape(size, -1), axis=1).T
