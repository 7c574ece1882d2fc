"""Image classification with RFNiN and RFNiN-Scale, on files that are read as they are needed."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_models import rfnn, scores
from keras_models.datasets.holdout import describe
from keras_models.datasets.images import ImageFolder, read_image
from keras_models.datasets.sampling import balanced_batches
from keras_models.recipes import fitting
from keras_models.recipes.trainer import Trainer

_BUILDERS: dict[str, Callable[..., keras.Model]] = {"rfnin": rfnn.rfnin, "rfnin-scale": rfnn.rfnin_scale}
_RECIPE: dict[str, Any] = {
    "epochs": 30,
    "batch_size": 32,
    "learning_rate": 0.01,
    "momentum": 0.9,
    "weight_decay": 5e-4,
}
_DEFAULT_SIZES = (32, 224)  # The network halves the size five times. The paper's images have 224.


def train(
    images: ImageFolder,
    model_name: str = "rfnin-scale",
    order: int = 3,
    width: float = 1.0,
    image_size: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    trainer: Trainer | None = None,
) -> tuple[keras.Model, dict[str, Any]]:
    """Trains with balanced classes, and returns the model and its scores on the held-out images."""
    recipe: dict[str, Any] = _RECIPE | {
        "epochs": epochs or _RECIPE["epochs"],
        "model": model_name,
        "order": order,
        "width": width,
    }
    size = image_size or int(np.clip(images.typical_size, *_DEFAULT_SIZES))
    holdout, batch_size = images.split(seed), recipe["batch_size"]
    print(describe(images, holdout))
    preprocessing = {"keep_aspect": True, "ranges": images.ranges(holdout)}
    print(f"Training at {size} x {size} pixels.", flush=True)

    keras.utils.set_random_seed(seed)
    steps = math.ceil(len(holdout.train) / batch_size)

    def build() -> keras.Model:
        model = _BUILDERS[model_name](len(images.classes), (size, size, 3), order, width=width)
        fitting.compile_classifier(model, _optimizer(recipe, steps * recipe["epochs"]))
        return model

    load = partial(_load, images, size, preprocessing)
    batches = balanced_batches(holdout.train, images.labels[holdout.train], batch_size, seed)
    model, history = (trainer or Trainer()).fit(build, batches, recipe["epochs"], steps, load)

    metrics: dict[str, Any] = {}
    for side, rows in (("test", holdout.test), ("validation", holdout.validation)):
        if len(rows):
            logits = model.predict(
                load(tf.data.Dataset.from_tensor_slices(rows).batch(batch_size)), verbose=0
            )
            metrics |= scores.class_scores(images.labels[rows], logits, side)
    print(scores.report(metrics, images.classes))

    return model, metrics | {
        "classes": images.classes,
        "image_size": size,
        "preprocessing": preprocessing,
        "recipe": recipe,
        "history": history,
        "test_files": list(map(images.name, holdout.test)),
        "unscored_files": list(map(images.name, holdout.unscored)),
    }


def _optimizer(recipe: dict[str, Any], steps: int) -> keras.Optimizer:
    rate = keras.optimizers.schedules.CosineDecay(recipe["learning_rate"], steps)
    # The paper's decay is part of the gradient, where momentum multiplies it. Keras's bypasses the momentum.
    decay = recipe["weight_decay"] / (1 - recipe["momentum"])
    optimizer = keras.optimizers.SGD(rate, recipe["momentum"], weight_decay=decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return optimizer


def _load(
    images: ImageFolder, size: int, preprocessing: dict[str, Any], batches_of_rows: tf.data.Dataset
) -> tf.data.Dataset:
    def read(batch: np.ndarray) -> np.ndarray:
        return np.stack([read_image(images.files[row], size, **preprocessing, check=False) for row in batch])

    def load(batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        pixels = tf.numpy_function(read, [batch], tf.float32, stateful=False)
        return tf.ensure_shape(pixels, (None, size, size, 3)), tf.gather(images.labels, batch)

    return batches_of_rows.map(load, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)
