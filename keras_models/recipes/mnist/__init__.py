"""Digit classification from few images, as in the MNIST experiment on structured receptive fields."""

from __future__ import annotations

import dataclasses
import functools
import logging
import math
from typing import Literal

from etils import epy

from keras_models.recipes import digits
from keras_models.recipes.digits import load
from keras_models.recipes.mnist import plan, table
from keras_models.recipes.recipe import ONEDNN, Command, Reader, Recipe, Result
from keras_models.recipes.settings import option

with epy.lazy_imports():
    import keras

    from keras_models import rfnn
    from keras_models.datasets import image_files
    from keras_models.recipes import fitting

_MAX_STEPS_PER_CALL = 50

log = logging.getLogger(__name__)


class Settings(digits.DigitSettings):
    model: Literal["rfnn", "cnn"] = option("rfnn", "cnn is CNN-B, the control with ordinary filters")
    epochs: int = option(
        None, "passes over the data (default: the paper's, 1,000 for 300 images to 100 for all)", "N"
    )
    batch_size: int = 25
    learning_rate: float = 5.0


def train(data: digits.TrainAndTest, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains RFNN or CNN-B on the training digits, and scores the test digits."""
    size, rate = len(data[0].labels), settings.learning_rate
    epochs, steps = settings.epochs or plan.paper_epochs(size), math.ceil(size / settings.batch_size)
    log.info(f"Training {plan.MODEL_NAMES[settings.model]} on {size:,} images for {epochs:,} epochs.")
    keras.utils.set_random_seed(settings.seed)
    # Several steps per call save Python's overhead. Keras would overrun an epoch that they do not divide.
    steps_per_call = max(count for count in range(1, _MAX_STEPS_PER_CALL + 1) if steps % count == 0)
    endless = digits.examples(data[0]).shuffle(size, settings.seed).repeat()
    return digits.train(
        data,
        dataclasses.replace(settings, epochs=epochs),
        network=rfnn.rfnn if settings.model == "rfnn" else rfnn.cnn_b,
        optimizer=lambda _: keras.optimizers.Adadelta(rate, rho=0.95, epsilon=1e-6),
        batches=endless.batch(settings.batch_size, drop_remainder=True),
        trainer=trainer,
        steps_per_epoch=steps,
        compile=functools.partial(fitting.compile_classifier, steps_per_execution=steps_per_call),
        test=digits.examples(data[1]).batch(digits.TEST_BATCH_SIZE),
        callbacks=[keras.callbacks.LearningRateScheduler(lambda epoch: rate * (1 - epoch / epochs))],
    )


RECIPE = Recipe(
    name="mnist",
    help="Classify MNIST's digits with structured receptive fields, from few or many training images.",
    settings=Settings,
    load=load,
    train=train,
    reader=lambda _: Reader(
        lambda file: digits.read_digit(file)[None, ..., None], image_files.IMAGE_SUFFIXES
    ),
    evaluate=digits.evaluation("mnist", lambda test, _: digits.examples(test).batch(digits.TEST_BATCH_SIZE)),
    commands={"mnist-table": Command(table.TableOptions, table.run)},
    environment=ONEDNN,
)
