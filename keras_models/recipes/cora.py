"""Node classification on random splits of one graph, as in the SplineCNN paper's Cora experiment."""

import dataclasses
import statistics
from typing import Any

import keras
import numpy as np

import tf_spline
from keras_models.recipes import fitting
from keras_models.recipes.trainer import Trainer
from keras_models.splinecnn import node_classifier

_HELD_OUT = 500 / 2708  # The share of the test nodes, and of the validation nodes. Cora's other 1,708 train.


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: str
    input_dropout: float
    l2: float
    cosine_decay: bool
    epochs: int = 200
    learning_rate: float = 0.01


RECIPES = {
    # Chosen on validation nodes.
    "default": Recipe("default", input_dropout=0.75, l2=0.01, cosine_decay=True),
    "paper": Recipe("paper", input_dropout=0.5, l2=0.005, cosine_decay=False),
}


def train(
    graph: tf_spline.Graph,
    recipe: Recipe,
    epochs: int | None = None,
    seed: int = 0,
    splits: int = 1,
    trainer: Trainer | None = None,
) -> tuple[keras.Model, dict[str, Any]]:
    """Trains a new model on each of `splits` random splits, whose seeds count up from `seed`.

    Returns:
        The first split's model, and metrics: the mean scores, each split's scores and the first's history.
    """
    recipe = dataclasses.replace(recipe, epochs=epochs or recipe.epochs)
    results = []
    for number in range(splits):
        model, scores, history = _train_split(
            graph, recipe, seed + number, trainer or Trainer(), show_epochs=splits == 1
        )
        if number == 0:
            first_model, first_history = model, history
        results.append(scores)
        print(
            f"Split {number + 1}/{splits}: validation accuracy {scores['validation_accuracy']:.1%}, "
            f"test accuracy {scores['test_accuracy']:.1%}",
            flush=True,
        )
    metrics: dict[str, Any] = {name: statistics.fmean(each[name] for each in results) for name in results[0]}
    if splits > 1:
        metrics["test_accuracy_std"] = spread = statistics.stdev(each["test_accuracy"] for each in results)
        print(f"Test accuracy: {metrics['test_accuracy']:.2%} ± {spread:.2%} over {splits} splits")
    return first_model, metrics | {
        "recipe": dataclasses.asdict(recipe),
        "splits": results,
        "history": first_history,
    }


def random_masks(num_nodes: int, seed: int) -> dict[str, np.ndarray]:
    """Divides the nodes at random into `train`, `validation` and `test`."""
    held_out = round(num_nodes * _HELD_OUT)
    if held_out == 0:
        raise ValueError(f"A split needs at least 3 nodes. Received a graph of {num_nodes}.")
    part = np.random.default_rng(seed).permutation(num_nodes) // held_out
    return {"test": part == 0, "validation": part == 1, "train": part > 1}


def _train_split(
    graph: tf_spline.Graph, recipe: Recipe, seed: int, trainer: Trainer, show_epochs: bool
) -> tuple[keras.Model, dict[str, float], dict[str, list[float]]]:
    keras.utils.set_random_seed(seed)
    data = {
        name: tf_spline.data.graph_dataset(graph.replace(mask=mask)).cache()
        for name, mask in random_masks(graph.num_nodes, seed).items()
    }
    num_classes = int(graph.arrays()["node_labels"].max()) + 1
    decaying = keras.optimizers.schedules.CosineDecay(recipe.learning_rate, recipe.epochs)
    rate = decaying if recipe.cosine_decay else recipe.learning_rate

    def build() -> keras.Model:
        model = node_classifier(graph, num_classes, input_dropout=recipe.input_dropout, l2=recipe.l2)
        fitting.compile_classifier(model, fitting.adam(rate))
        return model

    callbacks = [fitting.SparseProgress(recipe.epochs)] if show_epochs else []
    # An epoch is a single step, so restarting the data set for each would take much of the time.
    model, history = trainer.fit(
        build, data["train"].repeat(), recipe.epochs, steps_per_epoch=1, verbose=0, callbacks=callbacks
    )
    scores = fitting.score(model, data["validation"], "validation")
    scores |= fitting.score(model, data["test"], "test")
    return model, scores, history
