"""Classification or regression from brain scans, tested on people whom nothing was fitted to or chosen on."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from scipy.special import softmax

from keras_models.cohort.cohort import Cohort
from keras_models.cohort.splits import Split
from keras_models.datasets.volumes import VolumeStore, training_batches
from keras_models.recipes import fitting, voxel_ridge
from keras_models.recipes.trainer import Trainer
from keras_models.rfnn_3d import cnn_3d, fixed_and_trained, rfnn_3d

_BUILDERS: dict[str, Callable[..., keras.Model]] = {"structured": rfnn_3d, "cnn": cnn_3d}
_SETTLING_BATCHES = 20
# Squared distance over squared norm, after preprocessing. A copy with another origin, axis order or intensity
# scale was measured at up to 3e-6, and two people at 0.13.
_MAX_COPY_DISTANCE = 5e-5


@dataclasses.dataclass(frozen=True)
class Recipe:
    model: str = "structured"
    epochs: int = 30
    batch_size: int = 8
    learning_rate: float = 0.006
    weight_decay: float = 0.01
    label_smoothing: float = 0.2
    mirror: bool = False  # Not by default, since a label may tell left from right.


class Validation(NamedTuple):
    """The model, and for each row of `tested` what was predicted without its person."""

    model: keras.Model
    history: dict[str, list[float]]  # The mean of the folds'.
    tested: Cohort
    folds: np.ndarray  # From 1.
    network: np.ndarray  # `[tests, classes]` probabilities, or `[tests, 1]` numbers.
    linear: np.ndarray  # Likewise, but class scores are no probabilities.


def train(
    cohort: Cohort,
    store: VolumeStore,
    splits: Sequence[Split],
    recipe: Recipe,
    seed: int = 0,
    trainer: Trainer | None = None,
) -> Validation:
    """Trains a network and the linear control for each split. The model is the mean of the networks."""
    gram = voxel_ridge.gram_matrix(store)
    _check_distinct(cohort, gram)
    build = partial(_BUILDERS[recipe.model], len(cohort.classes) if cohort.classes else 1, store.shape)
    fixed, _ = fixed_and_trained(build())
    all_maps = (fixed.predict_on_batch(store[row][None])[0] for row in range(len(store)))
    members, histories, network, linear = [], [], [], []
    with VolumeStore(all_maps, fixed.output_shape[1:], store.folder) as maps:
        for number, split in enumerate(splits, start=1):
            people = [len(cohort.take(rows).strata) for rows in split]
            print(f"Fold {number}/{len(splits)}: {people[0]:,} people train, {people[1]:,} test.", flush=True)
            linear.append(voxel_ridge.ridge_outputs(gram, cohort, split, seed))
            keras.utils.set_random_seed(seed + number)
            member, history = _fit(
                build, cohort, maps, split.train, recipe, seed + number, trainer or Trainer()
            )
            member.name = f"fold{number}"
            members.append(_mean_with_mirror_image(member) if recipe.mirror else member)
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
    return Validation(model, history, cohort.take(rows[order]), *results)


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
    rows: np.ndarray,
    recipe: Recipe,
    seed: int,
    trainer: Trainer,
) -> tuple[keras.Model, dict[str, list[float]]]:
    """Trains on `rows` alone. Returns a model of logits, or of a number in the label's unit, and history."""
    train = cohort.take(rows)
    targets, weights = train.targets, train.balanced_weights
    steps = math.ceil(len(rows) / recipe.batch_size)
    if not cohort.classes:
        mean = float(np.average(targets, weights=weights))
        deviation = math.sqrt(np.average((targets - mean) ** 2, weights=weights)) or 1.0
        targets = (targets - mean) / deviation

    def build() -> keras.Model:
        _, model = fixed_and_trained(network())
        optimizer = _optimizer(recipe, steps * recipe.epochs)
        if cohort.classes:
            model.compile(
                optimizer, lambda labels, logits: _cross_entropy(labels, logits, recipe), metrics=["accuracy"]
            )
        else:
            model.compile(optimizer, loss="huber")
        return model

    batches = training_batches(store, rows, targets, weights, recipe.batch_size, seed, recipe.mirror)
    progress = [fitting.SparseProgress(recipe.epochs)]
    model, history = trainer.fit(build, batches, recipe.epochs, steps, verbose=0, callbacks=progress)
    _settle_statistics(model, batches.take(_SETTLING_BATCHES))
    output = model.output if cohort.classes else keras.layers.Rescaling(deviation, offset=mean)(model.output)
    return keras.Model(model.input, output), history


def _cross_entropy(labels: tf.Tensor, logits: tf.Tensor, recipe: Recipe) -> tf.Tensor:
    one_hot = tf.one_hot(tf.cast(tf.reshape(labels, [-1]), tf.int32), logits.shape[1])
    return keras.losses.categorical_crossentropy(one_hot, logits, True, recipe.label_smoothing)


def _mean_with_mirror_image(network: keras.Model) -> keras.Model:
    maps = keras.Input(network.input_shape[1:])
    both = [network(maps), network(keras.ops.flip(maps, axis=1))]
    return keras.Model(maps, keras.layers.Average()(both), name=network.name)


def _settle_statistics(model: keras.Model, batches: tf.data.Dataset) -> None:
    """Gives batch normalisation the plain mean over `batches`, since its moving one lags a short training."""
    layers = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    for seen, (volumes, _) in enumerate(batches):
        for layer in layers:
            layer.momentum = seen / (seen + 1)
        model(volumes, training=True)


def _optimizer(recipe: Recipe, steps: int) -> keras.Optimizer:
    rate = fitting.rise_and_cosine(recipe.learning_rate, steps, steps // 10)
    return keras.optimizers.AdamW(rate, recipe.weight_decay)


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
