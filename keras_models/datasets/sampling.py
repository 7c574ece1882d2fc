"""Weighted, stratified sampling of training batches, which balances the classes."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf


def balanced_batches(rows: np.ndarray, labels: np.ndarray, size: int, seed: int) -> tf.data.Dataset:
    """Endless batches of `rows`, with every label equally frequent. An epoch has `len(rows)` draws."""

    def epochs() -> Iterator[np.ndarray]:
        rng, weights = np.random.default_rng(seed), 1 / np.bincount(labels)[labels]
        while True:
            yield rows[epoch_batches(labels, weights, size, rng)]

    signature = tf.TensorSpec((None, size), tf.int64)
    return tf.data.Dataset.from_generator(epochs, output_signature=signature).unbatch()


def epoch_batches(
    targets: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """`[steps, size]` indices, by systematic sampling: each occurs in proportion to its weight, rounded.

    Each batch is stratified by target. Otherwise batch normalisation would remove the signal from a batch
    that happened to hold one class, or only old people.
    """
    count = math.ceil(len(targets) / size) * size
    order = np.lexsort((rng.random(len(targets)), targets))
    ends = np.cumsum(weights[order])
    drawn = order[np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) * ends[-1] / count)]
    return rng.permuted(drawn.reshape(size, -1), axis=1).T
