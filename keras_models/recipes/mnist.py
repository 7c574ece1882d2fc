"""Digit classification from few images, as in the MNIST experiment on structured receptive fields."""

import math
from typing import Any

import keras
import tensorflow as tf

from keras_models import rfnn
from keras_models.datasets.mnist import Digits
from keras_models.mnist_table.plan import MODEL_NAMES, paper_epochs
from keras_models.recipes import fitting
from keras_models.recipes.trainer import Trainer

_BUILDERS = {"rfnn": rfnn.rfnn, "cnn": rfnn.cnn_b}
_LEARNING_RATE = 5.0
_BATCH_SIZE = 25
_MOST_STEPS_PER_CALL = 50


def train(
    digits: Digits,
    test: Digits,
    model_name: str = "rfnn",
    epochs: int | None = None,
    seed: int = 0,
    trainer: Trainer | None = None,
) -> tuple[keras.Model, dict[str, Any]]:
    """Trains `"rfnn"` or `"cnn"` on all of `digits`, and returns the model and its scores on `test`."""
    size = len(digits.labels)
    epochs = epochs or paper_epochs(size)
    steps = math.ceil(size / _BATCH_SIZE)
    print(f"Training {MODEL_NAMES[model_name]} on {size:,} images for {epochs:,} epochs.", flush=True)

    keras.utils.set_random_seed(seed)
    # Several steps per call spare Python's overhead. Keras would overrun an epoch that they do not divide.
    steps_per_call = max(count for count in range(1, _MOST_STEPS_PER_CALL + 1) if steps % count == 0)

    def build() -> keras.Model:
        model = _BUILDERS[model_name]()
        optimizer = keras.optimizers.Adadelta(_LEARNING_RATE, rho=0.95, epsilon=1e-6)
        fitting.compile_classifier(model, optimizer, steps_per_execution=steps_per_call)
        return model

    decay = keras.callbacks.LearningRateScheduler(lambda epoch: _LEARNING_RATE * (1 - epoch / epochs))
    batches = dataset(digits).shuffle(size, seed).repeat().batch(_BATCH_SIZE, drop_remainder=True)
    model, history = (trainer or Trainer()).fit(
        build,
        batches,
        epochs,
        steps_per_epoch=steps,
        verbose=0,
        callbacks=[decay, fitting.SparseProgress(epochs)],
    )
    scores = fitting.score(model, dataset(test).batch(100), "test")
    print(f"Test accuracy: {scores['test_accuracy']:.2%} on {len(test.labels):,} images")

    recipe = {
        "model": model_name,
        "train_size": size,
        "epochs": epochs,
        "batch_size": _BATCH_SIZE,
        "learning_rate": _LEARNING_RATE,
    }
    return model, scores | {"recipe": recipe, "history": history}


def dataset(digits: Digits) -> tf.data.Dataset:
    """Single images with their channel axis, and their labels."""
    return tf.data.Dataset.from_tensor_slices((digits.images[..., None], digits.labels))
