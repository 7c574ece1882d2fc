"""Node classification on random splits of one graph, as in the SplineCNN paper's Cora experiment."""

from __future__ import annotations

import logging
import math
import statistics
from pathlib import Path
from typing import Literal

from etils import epy

from keras_models.progress import progress_bar
from keras_models.recipes.recipe import Command, EvaluateOptions, Metrics, Recipe, Result
from keras_models.recipes.settings import TrainingSettings, by_recipe, data_option, option

with epy.lazy_imports():
    import keras
    import numpy as np
    import tensorflow as tf

    import tf_spline
    from keras_models import prediction, runs, splinecnn
    from keras_models.datasets import cora, splits
    from keras_models.recipes import fitting
    from tf_spline import storage

_HELD_OUT = 500 / 2708  # The share of the test nodes, and of the validation nodes. Cora's other 1,708 train.

log = logging.getLogger(__name__)


class Settings(TrainingSettings):
    """The default recipe was chosen on validation nodes."""

    data: Path = data_option("Planetoid or LINQS files")
    recipe: Literal["default", "paper"] = option(
        "default", "the paper's regularises less, at a constant rate"
    )
    splits: int = option(1, "train on N random splits, report the mean, and save the first's model", "N")
    epochs: int = 200
    batch_size: int = option(None, "training nodes in each step's loss (default: all)", "N")
    learning_rate: float = 0.01
    input_dropout: float = by_recipe(0.75, paper=0.5)
    l2: float = by_recipe(0.01, paper=0.005)
    cosine_decay: bool = by_recipe(True, paper=False)


def load(settings: Settings) -> tuple[tf_spline.Graph, list[str]]:
    """Returns the graph and the names of its classes."""
    return cora.read_cora(settings.data)


def train(
    data: tuple[tf_spline.Graph, list[str]], settings: Settings, trainer: fitting.Trainer | None = None
) -> Result:
    """Trains a new model on each random split, whose seeds count up from the settings' seed.

    Returns:
        The first split's model and history, the mean scores, and each split's scores.
    """
    graph, classes = data
    numbers = progress_bar(range(settings.splits), "Splits", disable=settings.splits == 1)
    results = (_train_split(graph, settings, number, trainer) for number in numbers)
    first, scores = next(results)
    all_scores = [scores, *(each for _, each in results)]
    means = {name: statistics.fmean(each[name] for each in all_scores) for name in scores}
    if settings.splits > 1:
        means["test_accuracy_std"] = spread = statistics.stdev(each["test_accuracy"] for each in all_scores)
        log.info(f"Test accuracy: {means['test_accuracy']:.2%} ± {spread:.2%} over {settings.splits} splits")
    return Result(first.model, means | first.metrics | {"splits": all_scores, "classes": classes})


def evaluate(options: EvaluateOptions) -> Metrics:
    """Scores the run's test nodes if the graph is the one that it was trained on, and else all nodes."""
    model, metrics = runs.load_run(options.run, ["cora"])
    model = tf_spline.GraphModel(model.input, model.output)  # A plain `keras.Model` cannot apply a mask.
    graph, classes = data = cora.read_cora(options.data)
    prediction.batch_for(model, graph, options.data)
    rows = _labelled(graph)
    if metrics.get("data_digest") in (None, storage.digest(data)):
        rows = split_nodes(graph, metrics["seed"]).test
    labels = prediction.class_numbers(classes, metrics["classes"], options.data)[graph.node_labels]
    return fitting.score(model, _batch(graph.replace(node_labels=labels), rows)) | {"examples": len(rows)}


def split_nodes(graph: tf_spline.Graph, seed: int) -> splits.Split:
    num_nodes = len(nodes := _labelled(graph))
    held_out = round(num_nodes * _HELD_OUT)
    if held_out == 0:
        raise ValueError(f"A split needs at least 3 nodes. Received a graph of {num_nodes}.")
    order = nodes[np.random.default_rng(seed).permutation(num_nodes).argsort()]
    return splits.consecutive_split(order, test=held_out, validation=held_out, train=num_nodes - 2 * held_out)


def _labelled(graph: tf_spline.Graph) -> np.ndarray:
    """Some of Citeseer's nodes have no label."""
    return np.flatnonzero(graph.arrays()["node_labels"] >= 0)


def _train_split(
    graph: tf_spline.Graph, settings: Settings, number: int, trainer: fitting.Trainer | None
) -> tuple[Result, dict[str, float]]:
    keras.utils.set_random_seed(seed := settings.seed + number)
    split, rate = split_nodes(graph, seed), settings.learning_rate
    num_classes = int(graph.arrays()["node_labels"].max()) + 1
    result = fitting.train(
        lambda: splinecnn.node_classifier(graph, num_classes, 16, settings.input_dropout, l2=settings.l2),
        lambda steps: fitting.adam(fitting.cosine(rate, steps) if settings.cosine_decay else rate),
        node_batches(graph, split.train, settings.batch_size, seed),
        settings,
        trainer,
        steps_per_epoch=math.ceil(len(split.train) / (settings.batch_size or len(split.train))),
        verbose=settings.splits == 1,
    )
    scores = fitting.score(result.model, _batch(graph, split.validation), "validation")
    scores |= fitting.score(result.model, _batch(graph, split.test))
    accuracies = (f"{side} accuracy {scores[f'{side}_accuracy']:.1%}" for side in ("validation", "test"))
    log.info(f"Split {number + 1}/{settings.splits}: {', '.join(accuracies)}")
    return result, scores


def node_batches(graph: tf_spline.Graph, rows: np.ndarray, size: int | None, seed: int) -> tf.data.Dataset:
    """Endless copies of the whole graph, each masked to `size` of the nodes `rows`, or to all of them."""

    def masked(batch: tuple, chosen: tf.Tensor) -> tuple:
        mask = tf.scatter_nd(chosen[:, None], tf.ones_like(chosen), [graph.num_nodes]) > 0
        return batch[0], tf_spline.data.MaskedLabels(batch[1].values, mask)

    whole = _batch(graph, rows).cache().repeat()
    if size is None:
        return whole
    chosen = tf.data.Dataset.from_tensor_slices(rows).shuffle(len(rows), seed).batch(size).repeat()
    return tf.data.Dataset.zip(whole, chosen).map(masked)


def _batch(graph: tf_spline.Graph, rows: np.ndarray) -> tf.data.Dataset:
    return tf_spline.data.graph_dataset(graph.replace(mask=np.isin(np.arange(graph.num_nodes), rows)))


RECIPE = Recipe(
    name="cora",
    help="Classify the papers of the Cora citation graph.",
    settings=Settings,
    load=load,
    train=train,
    reader=lambda _: prediction.graph_reader(None, (), per_node=True),
    evaluate=Command(EvaluateOptions, evaluate),
)
