"""Image classification with RFNiN and RFNiN-Scale, on files that are read as they are needed."""

from __future__ import annotations

import functools
import logging
import math
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal

from etils import epy

from keras_models.recipes.recipe import ONEDNN, Metrics, Reader, Recipe, Result
from keras_models.recipes.settings import TrainingSettings, data_option, option

with epy.lazy_imports():
    import keras
    import numpy as np
    import tensorflow as tf

    from keras_models import rfnn, scores
    from keras_models.datasets import files, holdout, image_files, images, sampling
    from keras_models.recipes import fitting
    from tf_spline import plot

_DEFAULT_SIZES = (32, 224)  # The network halves the size five times. The paper's images have 224.

log = logging.getLogger(__name__)


class Settings(TrainingSettings):
    data: Path = data_option("class folders; without train and test folders, a fifth is held out")
    model: Literal["rfnin-scale", "rfnin"] = option("rfnin-scale", "up to four scales per layer, or one")
    order: Literal[3, 4] = option(3, "the highest derivative of the basis")
    width: float = option(1.0, "multiplies each layer's channels", "X")
    image_size: int | None = option(
        None, "resize and pad to N x N pixels (default: the median longer side, kept within 32 to 224)", "N"
    )
    epochs: int = 30
    batch_size: int = 32
    learning_rate: float = 0.01
    momentum: float = 0.9
    weight_decay: float = 5e-4


def load(settings: Settings) -> AbstractContextManager[images.ImageFolder]:
    """Yields the checked images. An archive stays unpacked for the length of the `with` block."""
    return images.image_folder(settings.data)


def train(data: images.ImageFolder, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains with balanced classes, and scores the held-out images."""
    size = settings.image_size or int(np.clip(data.typical_size, *_DEFAULT_SIZES))
    split = data.split(settings.seed)
    log.info(holdout.describe(data, split))
    preprocessing = {"keep_aspect": True, "ranges": data.ranges(split)}
    log.info(f"Training at {size} x {size} pixels.")

    keras.utils.set_random_seed(settings.seed)
    network = rfnn.rfnin if settings.model == "rfnin" else rfnn.rfnin_scale
    read = functools.partial(_read_batches, data, size, preprocessing)
    held_out = {
        side: (rows, read(tf.data.Dataset.from_tensor_slices(rows).batch(settings.batch_size)))
        for side, rows in (("test", split.test), ("validation", split.validation))
        if len(rows)
    }
    model, metrics = fitting.train(
        lambda: network(len(data.classes), (size, size, 3), settings.order, width=settings.width),
        functools.partial(_optimizer, settings),
        sampling.balanced_batches(split.train, data.labels[split.train], settings.batch_size, settings.seed),
        settings,
        trainer,
        steps_per_epoch=math.ceil(len(split.train) / settings.batch_size),
        load=read,
        validation_data=held_out["validation"][1] if "validation" in held_out else None,
    )

    for side, (rows, batches) in held_out.items():
        metrics = scores.class_scores(data.labels[rows], model.predict(batches, verbose=0), side) | metrics
    log.info(scores.report(metrics, data.classes))
    metrics |= {"classes": data.classes, "image_size": size, "preprocessing": preprocessing}
    metrics |= holdout.file_names(data, split)
    metrics["train_digests"] = [files.file_digest(data.files[row]) for row in split.train]
    figure = plot.confusion_matrix(metrics["confusion_matrix"], data.classes)
    return Result(model, metrics, [("confusion.png", figure)])


def _optimizer(settings: Settings, steps: int) -> keras.Optimizer:
    # The paper's decay is part of the gradient, where momentum multiplies it. Keras's bypasses the momentum.
    decay = settings.weight_decay / (1 - settings.momentum)
    rate = fitting.cosine(settings.learning_rate, steps)
    optimizer = keras.optimizers.SGD(rate, settings.momentum, weight_decay=decay)
    optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
    return optimizer


def _read_batches(
    data: images.ImageFolder, size: int, preprocessing: dict[str, Any], batches_of_rows: tf.data.Dataset
) -> tf.data.Dataset:
    def read(rows: np.ndarray) -> np.ndarray:
        return np.stack([images.read_image(data.files[n], size, **preprocessing, check=False) for n in rows])

    def batch(rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        pixels = tf.numpy_function(read, [rows], tf.float32, stateful=False)
        return tf.ensure_shape(pixels, (None, size, size, 3)), tf.gather(data.labels, rows)

    return batches_of_rows.map(batch, num_parallel_calls=tf.data.AUTOTUNE).prefetch(2)


def _reader(metrics: Metrics) -> Reader:
    size, preprocessing = metrics["image_size"], metrics.get("preprocessing", {})
    return Reader(
        lambda file: images.read_image(file, size, **preprocessing)[None], image_files.IMAGE_SUFFIXES
    )


RECIPE = Recipe(
    name="images",
    help="Classify your own images, given as a folder per class, with RFNiN-Scale or RFNiN.",
    settings=Settings,
    load=load,
    train=train,
    content=lambda data: (data.labels, data.groups, data.sides, data.summaries),
    reader=_reader,
    environment=ONEDNN,
)
