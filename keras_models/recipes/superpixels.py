"""MNIST as graphs of superpixels, as in the SplineCNN paper."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, Literal

from etils import epy

from keras_models.recipes import digits
from keras_models.recipes.digits import load
from keras_models.recipes.recipe import Metrics, Reader, Recipe, Result
from keras_models.recipes.settings import by_recipe, cache_folder, cache_option, option

with epy.lazy_imports():
    import keras
    import tensorflow as tf

    import tf_spline
    from keras_models import prediction, splinecnn
    from keras_models.datasets import image_files, mnist
    from keras_models.recipes import fitting

GRAPHS: dict[str, Any] = {"segments": 75, "neighbors": 12, "compactness": 0.5}

log = logging.getLogger(__name__)


class Settings(digits.DigitSettings):
    recipe: Literal["default", "paper"] = option("default", "the paper's averages messages, with step decay")
    cache: Path | None = cache_option("the graphs")
    epochs: int = 30
    batch_size: int = 64
    learning_rate: float = 0.01
    aggregation: str = by_recipe("sum", paper="mean")
    cosine_decay: bool = by_recipe(True, paper=False)


def train(data: digits.TrainAndTest, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains on the superpixels of the training digits, and scores those of the test digits."""
    log.info(f"Preparing the superpixels of {sum(len(part.labels) for part in data):,} images.")
    cache = cache_folder(settings.cache)
    graphs, test = (tf_spline.data.superpixel_graphs(*part, **GRAPHS, cache=cache) for part in data)
    keras.utils.set_random_seed(settings.seed)
    return digits.train_graphs(
        data,
        settings,
        GRAPHS,
        network=lambda: splinecnn.graph_classifier(graphs[0], 10, aggregation=settings.aggregation),
        batches=tf_spline.data.graph_dataset(graphs, settings.batch_size, shuffle=True, seed=settings.seed),
        trainer=trainer,
        test=tf_spline.data.graph_dataset(test, digits.TEST_BATCH_SIZE),
    )


def _reader(metrics: Metrics) -> Reader:
    def read(file: Path) -> tf_spline.Graph:
        images = digits.read_digit(file)[None]
        return tf_spline.data.superpixel_graphs(images, **metrics["graphs"], workers=1)[0]

    return prediction.graph_reader(read, image_files.IMAGE_SUFFIXES)


def _test_batches(test: mnist.Digits, metrics: Metrics) -> tf.data.Dataset:
    graphs = tf_spline.data.superpixel_graphs(*test, **metrics["graphs"])
    return tf_spline.data.graph_dataset(graphs, digits.TEST_BATCH_SIZE)


RECIPE = Recipe(
    name="superpixels",
    help="Classify MNIST's digits with SplineCNN, on graphs of about 75 superpixels.",
    settings=Settings,
    load=load,
    train=train,
    reader=_reader,
    evaluate=digits.evaluation("superpixels", _test_batches),
)
