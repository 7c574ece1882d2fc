"""Trains a network on fresh views of each shape."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_models.datasets.shapes import PoolStore
from keras_models.datasets.splits import Split
from keras_models.recipes import augmented, fitting
from keras_models.recipes.recipe import Result
from keras_models.recipes.settings import TrainingSettings
from keras_models.recipes.surfaces import views

_MIN_STEPS_PER_EPOCH = 10


@dataclasses.dataclass(frozen=True)
class Examples:
    """How a task makes examples of its shapes.

    Attributes:
        points: how many the network keeps.
        budget: the number of examples that the default number of epochs comes to.
        shape_labels: each shape's class, if whole shapes are classified. Batches are then balanced.
        point_labels: otherwise, from a pool's labels to the points' classes. Negative ones are ignored.
        pose: moves the points of a view, given their labels, before the `augmentation`.
    """

    pools: PoolStore
    points: int
    budget: int
    augmentation: views.Augmentation
    shape_labels: np.ndarray | None = None
    point_labels: Callable[[np.ndarray], np.ndarray] = np.asarray
    pose: Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray] | None = None

    def draw(self, row: int, rng: np.random.Generator | None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the positions and the labels of an augmented view, or without `rng` of a fixed one."""
        pool, labels = self.pools[row]
        rows = (
            self.augmentation.rows(pool, self.points, rng)
            if rng
            else views.fixed_views(pool, self.points, 1)[0]
        )
        positions, labels = pool[rows], labels[rows]
        if rng:
            positions = self.pose(positions, labels, rng) if self.pose else positions
            positions = self.augmentation.deform(positions, rng)
        # Repeats give every batch the same shape. The network's even sample has none of them.
        padded = np.arange(views.view_size(self.points)) % len(rows)
        if self.shape_labels is None:
            return positions[padded], self.point_labels(labels[padded])
        return positions[padded], self.shape_labels[row : row + 1]

    def batches(self, numbered_rows: tf.data.Dataset, seed: int | None) -> tf.data.Dataset:
        """Loads each batch of rows. Its number seeds it, so a resumed run draws the same views."""

        def load(number: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            rng = None if seed is None else np.random.default_rng([seed, int(number)])
            positions, labels = zip(*(self.draw(row, rng) for row in rows), strict=True)
            return np.concatenate(positions, dtype=np.float32), np.concatenate(labels, dtype=np.int32)

        def batch(number: tf.Tensor, rows: tf.Tensor) -> tuple[Any, ...]:
            positions, labels = tf.numpy_function(
                load, [number, rows], (tf.float32, tf.int32), stateful=False
            )
            counts = tf.fill(tf.shape(rows), views.view_size(self.points))
            inputs = {"positions": tf.ensure_shape(positions, (None, 3)), "node_counts": counts}
            labels = tf.ensure_shape(labels, (None,))
            return inputs, tf.maximum(labels, 0), tf.cast(labels >= 0, tf.float32)

        return numbered_rows.map(batch).prefetch(2)


def train(
    network: Callable[[], keras.Model],
    examples: Examples,
    split: Split,
    settings: TrainingSettings,
    trainer: fitting.Trainer | None,
) -> Result:
    """Trains on `split.train`, with the accuracy on `split.validation` after each epoch."""
    return augmented.train(
        network,
        examples.batches,
        split,
        examples.shape_labels,
        settings,
        budget=examples.budget,
        min_steps=_MIN_STEPS_PER_EPOCH,
        beta_2=0.99,
        trainer=trainer,
        compile=_compile,
    )


def _compile(model: keras.Model, optimizer: keras.Optimizer) -> None:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, weighted_metrics=["accuracy"])
