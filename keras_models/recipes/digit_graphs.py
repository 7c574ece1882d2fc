"""The demo's classifier of digits that are given as graphs."""

from typing import Any

import keras

import tf_spline
from keras_models.recipes import fitting
from keras_models.recipes.trainer import Trainer
from keras_models.splinecnn import graph_classifier

_RECIPE: dict[str, Any] = {"epochs": 20, "batch_size": 32, "learning_rate": 0.01}


def train(
    train_graphs: list[tf_spline.Graph],
    test_graphs: list[tf_spline.Graph],
    epochs: int | None = None,
    seed: int = 0,
) -> tuple[keras.Model, dict[str, Any]]:
    """Returns a trained model and its scores on `test_graphs`."""
    recipe = _RECIPE | {"epochs": epochs or _RECIPE["epochs"]}
    keras.utils.set_random_seed(seed)
    data = tf_spline.data.graph_dataset(train_graphs, recipe["batch_size"], shuffle=True, seed=seed)
    rate = keras.optimizers.schedules.CosineDecay(recipe["learning_rate"], recipe["epochs"] * len(data))

    def build() -> keras.Model:
        # No edge is longer than the radius that made it, so the longest is a safe scale.
        model = graph_classifier(
            train_graphs[0], 10, (32, 64, 64), pool_rounds=0, local=False, dropout=0, robust=False
        )
        fitting.compile_classifier(
            model, fitting.adam(rate), steps_per_execution=fitting.GRAPH_STEPS_PER_CALL
        )
        return model

    model, history = Trainer().fit(build, data, recipe["epochs"])
    scores = fitting.score(model, tf_spline.data.graph_dataset(test_graphs, batch_size=250), "test")
    return model, scores | {"recipe": recipe, "history": history}
