"""Trains a network on each fold of a cohort, and predicts the fold's held-out subjects."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from keras_models.cohort.cohort import Cohort
from keras_models.datasets.splits import Split
from keras_models.datasets.volumes import VolumeStore, training_batches
from keras_models.progress import progress_bar
from keras_models.recipes import fitting
from keras_models.recipes.mri import voxel_ridge
from keras_models.recipes.mri.options import Settings
from keras_models.recipes.trainer import Trainer
from keras_models.rfnn_3d import cnn_3d, fixed_and_trained, rfnn_3d

_BUILDERS: dict[str, Callable[..., keras.Model]] = {"structured": rfnn_3d, "cnn": cnn_3d}
_CALIBRATION_BATCHES = 20
# Squared distance over squared norm, after preprocessing. A copy with another origin, axis order or intensity
# scale was measured at up to 3e-6, and two people at 0.13.
_MAX_COPY_DISTANCE = 5e-5

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    """The model, and the out-of-fold predictions for each row of `tested`."""

    model: keras.Model
    history: dict[str, list[float]]  # The mean of the folds'.
    tested: Cohort
    folds: np.ndarray  # From 1.
    network: np.ndarray  # `[tests, classes]` probabilities, or `[tests, 1]` numbers.
    linear: np.ndarray  # Likewise, but class scores are no probabilities.


def train_folds(
    cohort: Cohort,
    store: VolumeStore,
    splits: Sequence[Split],
    settings: Settings,
    trainer: Trainer | None = None,
) -> Outcome:
    """Trains a network and the linear control for each split. The model is the mean of the networks."""
    gram = voxel_ridge.gram_matrix(store)
    _check_distinct(cohort, gram)
    build = partial(_BUILDERS[settings.model], len(cohort.classes) if cohort.classes else 1, store.shape)
    fixed, _ = fixed_and_trained(build())
    all_maps = (fixed.predict_on_batch(store[row][None])[0] for row in range(len(store)))
    members, histories, network, linear = [], [], [], []
    with VolumeStore(all_maps, fixed.output_shape[1:], store.folder) as maps:
        for number, split in enumerate(progress_bar(splits, "Folds", disable=len(splits) == 1), start=1):
            sides = {side: rows for side, rows in split._asdict().items() if len(rows)}
            people = ", ".join(f"{side} {len(cohort.take(rows).strata):,}" for side, rows in sides.items())
            log.info(f"People in fold {number}/{len(splits)}: {people}.")
            linear.append(voxel_ridge.ridge_outputs(gram, cohort, split, settings.seed))
            member, history = _fit(build, cohort, maps, split, settings, settings.seed + number, trainer)
            member.name = f"fold{number}"
            members.append(_mean_with_mirror_image(member) if settings.mirror else member)
            network += [outputs(members[-1], maps[row], bool(cohort.classes)) for row in split.test]
            histories.append(history)

    volumes = keras.Input(store.shape, name="volumes")
    shared = fixed(volumes)
    model = keras.Model(volumes, keras.layers.Average()([each(shared) for each in members]), name="folds")
    history = {name: np.mean([each[name] for each in histories], axis=0).tolist() for name in histories[0]}
    rows = np.concatenate([split.test for split in splits])
    folds = np.repeat(np.arange(len(splits)) + 1, [len(split.test) for split in splits])
    order = rows.argsort()
    results = (each[order] for each in (folds, np.array(network), np.concatenate(linear)))
    return Outcome(model, history, cohort.take(rows[order]), *results)


def outputs(model: keras.Model, volume: np.ndarray, is_classifier: bool) -> np.ndarray:
    """One volume's class probabilities, or its number."""
    values = model(volume[None], training=False).numpy()[0].astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError("The model's output is not finite.")
    return softmax(values) if is_classifier else values


def _fit(
    network: Callable[[], keras.Model],
    cohort: Cohort,
    store: VolumeStore,
    split: Split,
    settings: Settings,
    seed: int,
    trainer: Trainer | None,
) -> tuple[keras.Model, dict[str, list[float]]]:
    """Returns a model of logits, or of a number in the label's unit, and its history."""
    keras.utils.set_random_seed(seed)
    targets, weights = cohort.targets, cohort.take(split.train).balanced_weights
    if not cohort.classes:
        mean = float(np.average(targets[split.train], weights=weights))
        deviation = math.sqrt(np.average((targets[split.train] - mean) ** 2, weights=weights)) or 1.0
        targets = (targets - mean) / deviation

    def cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        one_hot = tf.one_hot(tf.cast(tf.reshape(labels, [-1]), tf.int32), logits.shape[1])
        return keras.losses.categorical_crossentropy(one_hot, logits, True, settings.label_smoothing)

    def mae(numbers: tf.Tensor, predicted: tf.Tensor) -> tf.Tensor:
        return deviation * keras.losses.mean_absolute_error(numbers, predicted)

    loss, metric = (cross_entropy, "accuracy") if cohort.classes else ("huber", mae)
    size, rate = settings.batch_size, settings.learning_rate
    batches = training_batches(store, split.train, targets[split.train], weights, size, seed, settings.mirror)
    model, metrics = fitting.train(
        lambda: fixed_and_trained(network())[1],
        lambda steps: keras.optimizers.AdamW(
            fitting.warmup_cosine(rate, steps, steps // 10), settings.weight_decay
        ),
        batches,
        settings,
        trainer,
        steps_per_epoch=math.ceil(len(split.train) / size),
        compile=lambda model, optimizer: model.compile(optimizer, loss, metrics=[metric]),
        validation_data=_batches(store, split.validation, targets, size) if len(split.validation) else None,
    )
    _calibrate_batch_norm(model, batches.take(_CALIBRATION_BATCHES))
    output = model.output if cohort.classes else keras.layers.Rescaling(deviation, offset=mean)(model.output)
    return keras.Model(model.input, output), metrics["history"]


def _batches(store: VolumeStore, rows: np.ndarray, targets: np.ndarray, size: int) -> tf.data.Dataset:
    examples = tf.data.Dataset.from_generator(
        lambda: ((store[row], targets[row]) for row in rows),
        output_signature=(tf.TensorSpec(store.shape), tf.TensorSpec(())),
    )
    return examples.apply(tf.data.experimental.assert_cardinality(len(rows))).batch(size)


def _mean_with_mirror_image(network: keras.Model) -> keras.Model:
    maps = keras.Input(network.input_shape[1:])
    both = [network(maps), network(keras.ops.flip(maps, axis=1))]
    return keras.Model(maps, keras.layers.Average()(both), name=network.name)


def _calibrate_batch_norm(model: keras.Model, batches: tf.data.Dataset) -> None:
    """Recomputes the statistics over `batches`, since their moving averages lag in a short training."""
    layers = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for seen, (volumes, _) in enumerate(batches):
        for layer in layers:
            layer.momentum = seen / (seen + 1)
        model(volumes, training=True)


def _check_distinct(cohort: Cohort, gram: np.ndarray) -> None:
    """A copy of a scan under another id would get past a split by person."""
    norms, people = gram.diagonal(), cohort.people
    for row, first in enumerate(cohort.records):
        is_copy = norms[row] + norms - 2 * gram[row] <= _MAX_COPY_DISTANCE * norms[row]
        if copies := np.flatnonzero(is_copy & (people != people[row])).tolist():
            second = cohort.records[copies[0]]
            raise ValueError(
                f"{first.scan} and {second.scan} are the same image, but the table gives them to two people, "
                f"{first.person} and {second.person}."
            )
