"""Training on examples that are drawn and augmented anew in each step, for a budget of examples."""

import dataclasses
import logging
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_models.datasets.sampling import balanced_batches
from keras_models.datasets.splits import Split
from keras_models.recipes import fitting
from keras_models.recipes.recipe import Result
from keras_models.recipes.settings import TrainingSettings

_EPOCHS = (5, 100)  # The range of the default.
_MAX_VALIDATION_EXAMPLES = 256
_WEIGHT_DECAY = 0.05

log = logging.getLogger(__name__)


def train(
    network: Callable[[], keras.Model],
    load: Callable[[tf.data.Dataset, int | None], tf.data.Dataset],
    split: Split,
    classes: np.ndarray | None,
    settings: TrainingSettings,
    *,
    budget: int,
    min_steps: int,
    beta_2: float = 0.999,
    **options: Any,
) -> Result:
    """Trains with AdamW on `split.train`, and scores `split.validation` after each epoch.

    Args:
        load: from numbered batches of rows and a seed to the model's batches. Without a seed, unaugmented.
        classes: each row's class, by which batches are balanced.
        budget: the number of examples that the default number of epochs comes to.
        min_steps: of an epoch.
        options: for `fitting.train`.
    """
    size, seed = settings.batch_size, settings.seed
    steps = max(math.ceil(len(split.train) / size), min_steps)
    epochs = settings.epochs or int(np.clip(round(budget / (steps * size)), *_EPOCHS))
    log.info(f"Training for {epochs:,} epochs of {steps:,} steps.")

    def optimizer(steps: int) -> keras.Optimizer:
        schedule = fitting.warmup_cosine(settings.learning_rate, steps, steps // 10)
        adamw = keras.optimizers.AdamW(schedule, _WEIGHT_DECAY, beta_2=beta_2)
        adamw.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
        return adamw

    strata = np.zeros_like(split.train) if classes is None else classes[split.train]
    monitored = np.random.default_rng(seed).permutation(split.validation)[:_MAX_VALIDATION_EXAMPLES]
    validation = tf.data.Dataset.from_tensor_slices(monitored).batch(size).enumerate()
    keras.utils.set_random_seed(seed)
    return fitting.train(
        network,
        optimizer,
        balanced_batches(split.train, strata, size, seed).enumerate(),
        dataclasses.replace(settings, epochs=epochs),  # type: ignore[type-var]
        steps_per_epoch=steps,
        load=lambda rows: load(rows, seed),
        validation_data=load(validation, None) if len(monitored) else None,
        **options,
    )
