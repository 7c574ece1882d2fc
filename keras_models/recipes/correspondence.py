"""Dense correspondence between meshes, as in the SplineCNN paper's FAUST experiment."""

import dataclasses
from typing import Any

import keras

import tf_spline
from keras_models.datasets.meshes import Mesh, split_meshes
from keras_models.recipes import fitting
from keras_models.recipes.trainer import Trainer
from keras_models.recipes.wide_softmax import WideSoftmaxModel
from keras_models.splinecnn import correspondence_network


@dataclasses.dataclass(frozen=True)
class Recipe:
    name: str
    epochs: int
    learning_rate: float  # It falls to a tenth after 60% of the steps.
    residual: bool
    robust_scale: bool
    batch_size: int = 1


RECIPES = {
    "default": Recipe("default", epochs=10, learning_rate=0.005, residual=True, robust_scale=True),
    "paper": Recipe("paper", epochs=100, learning_rate=0.01, residual=False, robust_scale=False),
}


def train(
    meshes: dict[str, Mesh],
    recipe: Recipe,
    epochs: int | None = None,
    seed: int = 0,
    trainer: Trainer | None = None,
) -> tuple[keras.Model, dict[str, Any]]:
    """Trains on the first 80% of `meshes`, and returns the model and its scores on the others."""
    train_files, test_files = split_meshes(meshes)
    recipe = dataclasses.replace(recipe, epochs=epochs or recipe.epochs)
    graphs, cut = [mesh.graph for mesh in meshes.values()], len(train_files)
    print(
        f"Training on {cut} meshes of {graphs[0].num_nodes:,} vertices, testing on {len(graphs) - cut}.",
        flush=True,
    )

    keras.utils.set_random_seed(seed)
    data = tf_spline.data.graph_dataset(graphs[:cut], recipe.batch_size, shuffle=True, seed=seed)
    rate = keras.optimizers.schedules.PiecewiseConstantDecay(
        [recipe.epochs * len(data) * 3 // 5], [recipe.learning_rate, recipe.learning_rate / 10]
    )

    def build() -> keras.Model:
        network = correspondence_network(graphs[0], residual=recipe.residual, robust=recipe.robust_scale)
        wide = WideSoftmaxModel(network)
        wide.compile(fitting.adam(rate))
        return wide

    wide, history = (trainer or Trainer()).fit(build, data, recipe.epochs)
    scores = fitting.score(wide, tf_spline.data.graph_dataset(graphs[cut:]), "test")
    print(f"Exact matches on the test meshes: {scores['test_accuracy']:.2%}")

    files = {"train_files": train_files, "test_files": test_files}
    return wide.network, scores | {"recipe": dataclasses.asdict(recipe), "history": history} | files
