"""Runs a recipe's trainings, on one device or several, and from where an earlier command left off."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_models import checkpoints
from keras_models.recipes import fitting
from tf_spline import distribute


class Trainer:
    """By default it trains on one device, and keeps no checkpoints.

    Args:
        strategy: its replicas share each batch.
        folder: holds a checkpoint for each call of `fit`, by its number. Only the chief has one.
    """

    def __init__(self, strategy: tf.distribute.Strategy | None = None, folder: Path | None = None) -> None:
        self.strategy = strategy if strategy and strategy.num_replicas_in_sync > 1 else None
        self.folder = folder
        self.earlier_seconds = 0.0  # Of the training that checkpoints have spared.
        self._numbers = itertools.count(1)

    def fit(
        self,
        build: Callable[[], keras.Model],
        data: tf.data.Dataset,
        epochs: int,
        steps_per_epoch: int | None = None,
        load: Callable[[tf.data.Dataset], tf.data.Dataset] = lambda batches: batches,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        **options: Any,
    ) -> tuple[keras.Model, dict[str, list[float]]]:
        """Returns a trained model that belongs to no strategy, and its history.

        Args:
            build: returns a new, compiled model.
            data: an epoch's batches, or with `steps_per_epoch` endless ones. Its order must be seeded.
            load: the costly end of the input pipeline, which the batches of finished epochs then skip.
        """
        file = self.folder / f"{next(self._numbers)}.npz" if self.folder else None
        saved = file.read_bytes() if file and file.exists() else b""
        if self.strategy:
            saved = distribute.broadcast(self.strategy, saved)
        model = trained = build()
        progress = checkpoints.restore(model, saved) if saved else checkpoints.Progress()
        self.earlier_seconds += progress.seconds
        if saved:
            print(f"Resuming after epoch {progress.epochs:,} of {epochs:,}.", flush=True)
        if progress.epochs == epochs:
            return model, progress.history

        if self.strategy:
            with self.strategy.scope():
                trained = build()
            checkpoints.restore(trained, checkpoints.pack(model, progress))
        fitting.fit(
            trained,
            load(_after(data, progress.epochs, steps_per_epoch)),
            epochs,
            initial_epoch=progress.epochs,
            steps_per_epoch=steps_per_epoch,
            callbacks=[*callbacks, checkpoints.Recorder(progress, file)],
            **options,
        )
        if self.strategy:
            checkpoints.restore(model, checkpoints.pack(trained, progress))
        return model, progress.history


def _after(data: tf.data.Dataset, epochs: int, steps_per_epoch: int | None) -> tf.data.Dataset:
    """Returns `data` as it is after that many epochs."""
    if steps_per_epoch:
        return data.skip(epochs * steps_per_epoch) if epochs else data
    # Each iterator draws a shuffle, and Keras makes one at either end of an epoch.
    for _ in range(2 * epochs):
        iter(data)
    return data
