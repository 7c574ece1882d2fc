"""What the tasks on MNIST share."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from etils import epy

from keras_models.recipes.recipe import Command, EvaluateOptions, Metrics, Result
from keras_models.recipes.settings import TrainingSettings, data_option, option

with epy.lazy_imports():
    import keras
    import numpy as np
    import tensorflow as tf

    from keras_models import runs
    from keras_models.datasets import image_ranges, images, mnist
    from keras_models.recipes import fitting

SIZE, TEST_BATCH_SIZE = 28, 250
IDX_FILES = "the four idx files, gzipped or not (default: Keras's download)"
TrainAndTest = tuple["mnist.Digits", "mnist.Digits"]

log = logging.getLogger(__name__)


class DigitSettings(TrainingSettings):
    data: Path | None = data_option(IDX_FILES, required=False)
    train_size: int | None = option(None, "train on N images drawn at random (default: all)", "N")


def load(settings: DigitSettings) -> TrainAndTest:
    """Returns the training and the test digits."""
    train, test = mnist.read_mnist(settings.data)
    return train.sample(settings.train_size, settings.seed) if settings.train_size else train, test


def train(data: TrainAndTest, settings: DigitSettings, **options: Any) -> Result:
    """`fitting.train`, which also records the number of training digits and logs the test accuracy."""
    sized = dataclasses.replace(settings, train_size=len(data[0].labels))
    result = fitting.train(settings=sized, **options)
    log.info(f"Test accuracy: {result.metrics['test_accuracy']:.2%} on {len(data[1].labels):,} images")
    return result


def train_graphs(data: TrainAndTest, settings: Any, graphs: Metrics, **options: Any) -> Result:
    """`train` for SplineCNN. The run records the settings of the `graphs`, so that `predict` repeats them."""

    def optimizer(steps: int) -> keras.Optimizer:
        if settings.cosine_decay:
            return fitting.adam(fitting.warmup_cosine(settings.learning_rate, steps, steps // 20))
        return fitting.adam(fitting.step_decay(settings.learning_rate, steps // 2))

    options |= {"optimizer": optimizer, "compile": fitting.compile_graph_classifier}
    model, metrics = train(data, settings, **options)
    return Result(model, metrics | {"graphs": graphs})


def examples(part: mnist.Digits) -> tf.data.Dataset:
    """Single images with their channel axis, and their labels."""
    return tf.data.Dataset.from_tensor_slices((part.images[..., None], part.labels))


def read_digit(file: Path) -> np.ndarray:
    return images.read_image(file, SIZE, ranges=[image_ranges.EIGHT_BIT]).mean(axis=2)


def evaluation(task: str, batches: Callable[[mnist.Digits, Metrics], tf.data.Dataset]) -> Command:
    """`evaluate` on the two idx files of the test set. `batches` also gets the run's metrics."""

    def evaluate(options: EvaluateOptions) -> Metrics:
        model, metrics = runs.load_run(options.run, [task])
        test = mnist.read_test_digits(options.data)
        return fitting.score(model, batches(test, metrics)) | {"examples": len(test.labels)}

    return Command(EvaluateOptions, evaluate)
