"""Trains the network with a class per reference vertex, on the paper's schedule or until it stops improving.

The default keeps the learning rate constant until the validation accuracy reaches a plateau. It then lets
the rate decay for half as many epochs again, on the training and the validation meshes together.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

import tf_spline
from keras_models import splinecnn
from keras_models.datasets.meshes import Mesh
from keras_models.datasets.splits import consecutive_split
from keras_models.recipes import fitting
from keras_models.recipes.correspondence import Settings
from keras_models.recipes.correspondence.wide_softmax import WideSoftmaxModel
from keras_models.recipes.recipe import Result

_VALIDATION_SHARE = 0.1
_MAX_EPOCHS = 120  # At the constant rate.
# A plateau lasts at least this many epochs and steps, and this share of the training so far.
_PATIENCE_EPOCHS, _PATIENCE_STEPS, _PATIENCE_SHARE = 5, 100, 0.25
_MIN_GAIN = 0.05  # The share of the validation errors that this time must remove.


def train(meshes: list[Mesh], settings: Settings, trainer: fitting.Trainer | None) -> Result:
    """Returns a `WideSoftmaxModel`, the settings and the history."""
    keras.utils.set_random_seed(settings.seed)
    graphs, rate = np.array([mesh.graph for mesh in meshes]), settings.learning_rate

    def network(weights: list[np.ndarray] | None = None) -> keras.Model:
        sample = tf_spline.Graph([], positions=np.zeros_like(meshes[0].vertices))  # A class for each vertex.
        model = splinecnn.correspondence_network(
            sample, residual=settings.residual, robust=settings.robust_scale
        )
        model.set_weights(weights or model.get_weights())
        return WideSoftmaxModel(model)

    def phase(build: Callable, schedule: Callable, chosen: np.ndarray, epochs: int, **options: Any) -> Result:
        return fitting.train(
            build,
            lambda steps: fitting.adam(schedule(steps)),
            tf_spline.data.graph_dataset(chosen, settings.batch_size, shuffle=True, seed=settings.seed),
            dataclasses.replace(settings, epochs=epochs),
            trainer,
            compile=WideSoftmaxModel.compile,
            **options,
        )

    if settings.recipe == "paper":
        return phase(network, lambda steps: fitting.step_decay(rate, steps * 3 // 5), graphs, settings.epochs)

    # The last meshes validate, as the test set follows them. Random ones would lie between similar poses, or
    # show people who are trained on, and their score would saturate too early.
    held_out = round(len(graphs) * _VALIDATION_SHARE)
    split = consecutive_split(np.arange(len(graphs)), train=len(graphs) - held_out, validation=held_out)
    scored = graphs[split.validation if len(split.validation) else split.train]
    patience = max(_PATIENCE_EPOCHS, _PATIENCE_STEPS * settings.batch_size / len(split.train))
    first = phase(
        network,
        lambda _: rate,
        graphs[split.train],
        math.ceil(settings.epochs * 2 / 3) if settings.epochs else _MAX_EPOCHS,
        validation_data=tf_spline.data.graph_dataset(scored),
        until=lambda history: not settings.epochs and has_plateaued(history["val_accuracy"], patience),
    )
    done = len(first.metrics["history"]["loss"])
    total = settings.epochs or math.ceil(done * 3 / 2)
    if done == total:
        return first
    weights = first.model.network.get_weights()
    keras.utils.set_random_seed(settings.seed + 1)  # A resumed run may have skipped the first phase's draws.
    decay = phase(
        lambda: network(weights),
        lambda steps: fitting.warmup_cosine(rate, steps, steps // 10),
        graphs,
        total - done,
    )
    decay.metrics["recipe"]["epochs"] = total
    earlier, later = first.metrics["history"], decay.metrics["history"]
    decay.metrics["history"] = {name: each + later.get(name, []) for name, each in earlier.items()}
    return decay


def has_plateaued(scores: list[float], patience: float) -> bool:
    """Whether the latest accuracies, at least `patience` of them, have hardly beaten the earlier ones."""
    recent = math.ceil(max(patience, _PATIENCE_SHARE * len(scores)))
    return len(scores) > recent and 1 - max(scores[-recent:]) >= (1 - _MIN_GAIN) * (1 - max(scores[:-recent]))
