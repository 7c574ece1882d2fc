"""MNIST as graphs of superpixels or as a grid, as in the SplineCNN paper's image experiments."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_spline
from keras_models.datasets.mnist import Digits
from keras_models.recipes import fitting
from keras_models.recipes.trainer import Trainer
from keras_models.splinecnn import graph_classifier, grid_classifier

# A run records these, so that `predict` makes the graphs that its model knows.
SUPERPIXELS: dict[str, Any] = {"segments": 75, "neighbors": 12, "compactness": 0.5}
GRID: dict[str, Any] = {"radius": 2}


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: str
    epochs: int
    batch_size: int
    learning_rate: float
    cosine_decay: bool  # After a rise over 5% of the steps. Otherwise the rate falls to a tenth half way.
    network: dict[str, Any]  # Arguments for the model's builder.


SUPERPIXEL_RECIPES = {
    "default": Recipe("default", 30, 64, 0.01, cosine_decay=True, network={"aggregation": "sum"}),
    "paper": Recipe("paper", 30, 64, 0.01, cosine_decay=False, network={}),
}
GRID_RECIPES = {
    "default": Recipe("default", 5, 100, 0.002, cosine_decay=True, network={"activation": "relu"}),
    "paper": Recipe("paper", 20, 100, 0.001, cosine_decay=False, network={}),
}


def train_superpixels(
    digits: Digits,
    test: Digits,
    recipe: Recipe,
    epochs: int | None = None,
    seed: int = 0,
    cache: Path | None = None,
    trainer: Trainer | None = None,
) -> tuple[keras.Model, dict[str, Any]]:
    """Returns a model trained on the superpixels of `digits`, and its scores on those of `test`."""
    print(f"Preparing the superpixels of {len(digits.labels) + len(test.labels):,} images.", flush=True)
    graphs, test_graphs = (
        tf_spline.data.superpixel_graphs(*part, **SUPERPIXELS, cache=cache) for part in (digits, test)
    )
    keras.utils.set_random_seed(seed)
    network = partial(graph_classifier, graphs[0], num_classes=10, **recipe.network)
    data = tf_spline.data.graph_dataset(graphs, recipe.batch_size, shuffle=True, seed=seed)
    model, metrics = _fit(
        network, data, tf_spline.data.graph_dataset(test_graphs, 250), recipe, epochs, trainer
    )
    metrics["recipe"]["train_size"] = len(graphs)
    return model, metrics | {"graphs": SUPERPIXELS}


def train_grid(
    digits: Digits,
    test: Digits,
    recipe: Recipe,
    epochs: int | None = None,
    seed: int = 0,
    trainer: Trainer | None = None,
) -> tuple[keras.Model, dict[str, Any]]:
    """Returns a model trained on the pixel grid of `digits`, and its scores on `test`."""
    grid = tf_spline.data.grid_graph(digits.images.shape[1:], **GRID, x=digits.images[0].reshape(-1, 1))
    keras.utils.set_random_seed(seed)
    network = partial(grid_classifier, grid, num_classes=10, **recipe.network)

    def batches(examples: tf.data.Dataset) -> tf.data.Dataset:
        return examples.batch(recipe.batch_size).map(
            lambda images, labels: (grid_batch(grid, images), labels)
        )

    data, test_data = (tf.data.Dataset.from_tensor_slices(tuple(part)) for part in (digits, test))
    model, metrics = _fit(
        network, batches(data.shuffle(len(data), seed)), batches(test_data), recipe, epochs, trainer
    )
    metrics["recipe"]["train_size"] = len(data)
    return model, metrics | {"graphs": GRID}


def grid_batch(grid: tf_spline.Graph, images: np.ndarray | tf.Tensor) -> OrderedDict:
    """Returns the inputs of `grid_classifier` for grey images. Keras counts the examples in the first."""
    return OrderedDict(
        x=tf.reshape(images, [-1, grid.num_nodes, 1]),
        edges=tf.constant(grid.edges),
        positions=tf.constant(grid.positions),
        node_counts=tf.constant([grid.num_nodes]),
    )


def _fit(
    network: Callable[[], keras.Model],
    data: tf.data.Dataset,
    test: tf.data.Dataset,
    recipe: Recipe,
    epochs: int | None,
    trainer: Trainer | None,
) -> tuple[keras.Model, dict[str, Any]]:
    recipe = dataclasses.replace(recipe, epochs=epochs or recipe.epochs)
    rate, steps = recipe.learning_rate, recipe.epochs * len(data)
    if recipe.cosine_decay:
        schedule = fitting.rise_and_cosine(rate, steps, steps // 20)
    else:
        schedule = keras.optimizers.schedules.PiecewiseConstantDecay([steps // 2], [rate, rate / 10])

    def build() -> keras.Model:
        model, optimizer = network(), fitting.adam(schedule)
        fitting.compile_classifier(model, optimizer, steps_per_execution=fitting.GRAPH_STEPS_PER_CALL)
        return model

    model, history = (trainer or Trainer()).fit(build, data, recipe.epochs)
    scores = fitting.score(model, test, "test")
    print(f"Test accuracy: {scores['test_accuracy']:.2%}")
    return model, scores | {"recipe": dataclasses.asdict(recipe), "history": history}
