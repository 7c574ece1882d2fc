"""What all recipes share: the loss, the guard against divergence, and progress."""

import math
import sys
from typing import Any

import keras
import tensorflow as tf

from keras_models.runs import Diverged
from tf_spline import distribute

# With 1, Python compares each batch's shapes with up to 1,024 earlier ones, which takes longer than the step.
GRAPH_STEPS_PER_CALL = 16


def compile_classifier(model: keras.Model, optimizer: keras.Optimizer, **options: Any) -> None:
    """Compiles a model that returns logits, for integer labels with or without masks."""
    model.compile(
        optimizer=optimizer,
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
        **options,
    )


def adam(learning_rate: Any) -> keras.optimizers.Adam:
    """Adam with the epsilon of PyTorch, in which the papers' rates were chosen."""
    return keras.optimizers.Adam(learning_rate, epsilon=1e-8)


def rise_and_cosine(peak: float, steps: int, rising_steps: int) -> keras.optimizers.schedules.CosineDecay:
    """A rate that rises from 0 to `peak`, and then falls along a cosine to 0 at the last of `steps`."""
    return keras.optimizers.schedules.CosineDecay(
        0.0, steps - rising_steps, warmup_target=peak, warmup_steps=rising_steps
    )


def fit(model: keras.Model, data: tf.data.Dataset, epochs: int, **options: Any) -> None:
    """Trains on the model's devices, and stops with an error if the loss ceases to be finite."""
    options.setdefault("verbose", progress_mode())
    callbacks = [_StopOnDivergence(), *options.pop("callbacks", [])]
    if model.distribute_strategy.num_replicas_in_sync > 1:
        distribute.fit(model, data, epochs=epochs, callbacks=callbacks, **options)
    else:
        # `data` shuffles itself.
        model.fit(data, epochs=epochs, callbacks=callbacks, shuffle=False, **options)


def score(model: keras.Model, data: tf.data.Dataset, prefix: str) -> dict[str, float]:
    """Returns the model's loss and metrics on `data`, under names such as `test_accuracy`."""
    scores = model.evaluate(data, verbose=0, return_dict=True)
    return {f"{prefix}_{name}": float(value) for name, value in scores.items()}


def progress_mode() -> int:
    """Keras's `verbose`: a moving bar on a terminal, and a line per epoch in a log."""
    return 1 if sys.stdout.isatty() else 2


class SparseProgress(keras.callbacks.Callback):
    """Reports every tenth of the training, where Keras would print two lines for each short epoch."""

    def __init__(self, epochs: int) -> None:
        super().__init__()
        self.epochs = epochs

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if (self.epochs - epoch - 1) % max(self.epochs // 10, 1) == 0:
            values = ", ".join(f"{name} {value:.4f}" for name, value in logs.items())
            print(f"Epoch {epoch + 1}/{self.epochs}: {values}", flush=True)


class _StopOnDivergence(keras.callbacks.Callback):
    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not all(math.isfinite(value) for value in logs.values()):
            raise Diverged(f"Training diverged in epoch {epoch + 1}: {logs}")
