"""The one training loop: on one device or several, with progress, checkpoints and resuming."""

import itertools
import logging
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from keras_models.progress import progress_bar
from keras_models.runs import Diverged, checkpoints
from tf_spline import distribute

_LOG_INTERVAL = 10  # Seconds. An epoch that ends sooner after the last logged one may get no line.

History = dict[str, list[float]]

log = logging.getLogger(__name__)


class Trainer:
    """Trains models. By default it uses one device, and keeps no checkpoints.

    Args:
        strategy: its replicas share each batch.
        folder: holds a checkpoint for each call of `fit`, by its number. Only the chief has one.
    """

    def __init__(self, strategy: tf.distribute.Strategy | None = None, folder: Path | None = None) -> None:
        self.strategy = strategy if strategy and strategy.num_replicas_in_sync > 1 else None
        self.folder = folder
        self.earlier_seconds = 0.0  # The training time of the restored checkpoints.
        self._numbers = itertools.count(1)

    def fit(
        self,
        build: Callable[[], keras.Model],
        data: tf.data.Dataset,
        epochs: int,
        steps_per_epoch: int | None = None,
        load: Callable[[tf.data.Dataset], tf.data.Dataset] = lambda batches: batches,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        verbose: int = 1,
        until: Callable[[History], bool] = lambda _: False,
        **options: Any,
    ) -> tuple[keras.Model, History]:
        """Returns a trained model that belongs to no strategy, and its history.

        Args:
            build: returns a new, compiled model.
            data: an epoch's batches, or with `steps_per_epoch` endless ones. Its order must be seeded.
            load: the costly end of the input pipeline, which the batches of finished epochs skip on resuming.
            verbose: whether to show a progress bar and to log the epochs.
            until: stops the training early once it is true of the history.
            options: for `keras.Model.fit`, such as `validation_data`.

        Raises:
            ValueError: if the loss ceases to be finite.
        """
        file = self.folder / f"{next(self._numbers)}.npz" if self.folder else None
        saved = file.read_bytes() if file and file.exists() else b""
        if self.strategy:
            saved = distribute.broadcast(self.strategy, saved)
        model = trained = build()
        progress = checkpoints.restore(model, saved) if saved else checkpoints.Progress()
        self.earlier_seconds += progress.seconds
        if saved:
            log.info(f"Resuming after epoch {progress.epochs:,} of {epochs:,}.")
        if progress.epochs == epochs or (saved and until(progress.history)):
            return model, progress.history

        callbacks = [_StopOnDivergence(), *callbacks, checkpoints.CheckpointCallback(progress, file, until)]
        if verbose:
            callbacks.append(_ProgressBar(progress.epochs))
        options |= {"epochs": epochs, "initial_epoch": progress.epochs, "steps_per_epoch": steps_per_epoch}
        options |= {"callbacks": callbacks, "verbose": 0}
        batches = load(_after(data, progress.epochs, steps_per_epoch))
        if self.strategy:
            with self.strategy.scope():
                trained = build()
            checkpoints.restore(trained, checkpoints.pack(model, progress))
            distribute.fit(trained, batches, **options)
            checkpoints.restore(model, checkpoints.pack(trained, progress))
        else:
            model.fit(batches, shuffle=False, **options)  # `data` shuffles itself.
        return model, progress.history


def _after(data: tf.data.Dataset, epochs: int, steps_per_epoch: int | None) -> tf.data.Dataset:
    """Returns `data` as it is after that many epochs."""
    if steps_per_epoch:
        return data.skip(epochs * steps_per_epoch) if epochs else data
    # Each iterator draws a shuffle, and Keras makes one at either end of an epoch.
    for _ in range(2 * epochs):
        iter(data)
    return data


class _StopOnDivergence(keras.callbacks.Callback):
    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not all(math.isfinite(value) for value in logs.values()):
            raise Diverged(f"Training diverged in epoch {epoch + 1}: {logs}. Try a lower --learning-rate.")


class _ProgressBar(keras.callbacks.Callback):
    """One bar for the whole training, where Keras's has the time left in the epoch alone."""

    def __init__(self, first_epoch: int) -> None:
        super().__init__()
        self._epoch, self._logged = first_epoch, time.monotonic()

    def on_train_begin(self, logs: Any = None) -> None:
        self._steps = self.params["steps"] or 1
        total, done = self.params["epochs"] * self._steps, self._epoch * self._steps
        self._bar = progress_bar(None, "Training", total=total, initial=done, smoothing=0.05)

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.update(self._epoch * self._steps + min(batch + 1, self._steps) - self._bar.n)

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        self._epoch, epochs = epoch + 1, self.params["epochs"]
        is_tenth = (epochs - self._epoch) % max(epochs // 10, 1) == 0
        if is_tenth or time.monotonic() - self._logged > _LOG_INTERVAL:
            values = ", ".join(f"{name} {value:.4f}" for name, value in logs.items())
            log.info(f"Epoch {self._epoch}/{epochs}: {values}")
            self._logged = time.monotonic()

    def on_train_end(self, logs: Any = None) -> None:
        self._bar.close()
