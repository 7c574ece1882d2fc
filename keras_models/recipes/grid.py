"""MNIST on the graph of its pixel grid, as in the SplineCNN paper."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any, Literal

from etils import epy

from keras_models.recipes import digits
from keras_models.recipes.digits import load
from keras_models.recipes.recipe import Metrics, Reader, Recipe, Result
from keras_models.recipes.settings import by_recipe, option

with epy.lazy_imports():
    import keras
    import numpy as np
    import tensorflow as tf

    import tf_spline
    from keras_models import splinecnn
    from keras_models.datasets import image_files, mnist
    from keras_models.recipes import fitting

GRAPHS: dict[str, Any] = {"radius": 2}


class Settings(digits.DigitSettings):
    recipe: Literal["default", "paper"] = option("default", "the paper's is longer, with ELU and step decay")
    epochs: int = by_recipe(5, paper=20)
    batch_size: int = 100
    learning_rate: float = by_recipe(0.002, paper=0.001)
    activation: str = by_recipe("relu", paper="elu")
    cosine_decay: bool = by_recipe(True, paper=False)


def train(data: digits.TrainAndTest, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains on the training digits, which all share one graph, and scores the test digits."""
    keras.utils.set_random_seed(settings.seed)
    grid, examples = _grid(GRAPHS), digits.examples(data[0])
    return digits.train_graphs(
        data,
        settings,
        GRAPHS,
        network=lambda: splinecnn.grid_classifier(grid, 10, activation=settings.activation),
        batches=_batches(grid, examples.shuffle(len(examples), settings.seed), settings.batch_size),
        trainer=trainer,
        test=_test_batches(data[1], {"graphs": GRAPHS}),
    )


def grid_batch(grid: tf_spline.Graph, images: np.ndarray | tf.Tensor) -> OrderedDict:
    """Returns the inputs of `grid_classifier` for grey images. Keras counts the examples in the first."""
    return OrderedDict(
        x=tf.reshape(images, [-1, grid.num_nodes, 1]),
        edges=tf.constant(grid.edges),
        positions=tf.constant(grid.positions),
        node_counts=tf.constant([grid.num_nodes]),
    )


def _grid(arguments: dict[str, Any]) -> tf_spline.Graph:
    return tf_spline.data.grid_graph((digits.SIZE, digits.SIZE), **arguments, x=np.zeros((digits.SIZE**2, 1)))


def _batches(grid: tf_spline.Graph, examples: tf.data.Dataset, size: int) -> tf.data.Dataset:
    return examples.batch(size).map(lambda images, labels: (grid_batch(grid, images), labels))


def _test_batches(test: mnist.Digits, metrics: Metrics) -> tf.data.Dataset:
    return _batches(_grid(metrics["graphs"]), digits.examples(test), digits.TEST_BATCH_SIZE)


def _reader(metrics: Metrics) -> Reader:
    grid = _grid(metrics["graphs"])
    return Reader(lambda file: grid_batch(grid, digits.read_digit(file)), image_files.IMAGE_SUFFIXES)


RECIPE = Recipe(
    name="grid",
    help="Classify MNIST's digits with SplineCNN, on the graph of their pixel grid.",
    settings=Settings,
    load=load,
    train=train,
    reader=_reader,
    evaluate=digits.evaluation("grid", _test_batches),
)
