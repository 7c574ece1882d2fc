"""Dense correspondence between meshes, as in the SplineCNN paper's FAUST experiment."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Literal

from etils import epy

from keras_models.recipes.recipe import Command, EvaluateOptions, Metrics, Reader, Recipe, Result
from keras_models.recipes.settings import TrainingSettings, by_recipe, data_option, option

with epy.lazy_imports():
    import numpy as np

    import tf_spline
    from keras_models import prediction, runs
    from keras_models.datasets import meshes
    from keras_models.recipes import fitting
    from keras_models.recipes.correspondence import report, training, wide_softmax

log = logging.getLogger(__name__)


class Settings(TrainingSettings):
    data: Path = data_option("meshes with one vertex numbering; in name order, the first 80% train")
    recipe: Literal["default", "paper"] = option(
        "default", "the paper's has no normalisation or residual connections, and can diverge"
    )
    epochs: int = option(
        by_recipe(None, paper=100),
        "passes over the data (default: until the validation score stops improving; 100 for the paper's)",
        "N",
    )
    batch_size: int = 1
    learning_rate: float = by_recipe(0.005, paper=0.01)
    residual: bool = by_recipe(True, paper=False)
    robust_scale: bool = by_recipe(True, paper=False)


def load(settings: Settings) -> dict[str, meshes.Mesh]:
    """Returns the meshes by name, in name order."""
    return meshes.read_registered_meshes(settings.data)


def train(data: dict[str, meshes.Mesh], settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains on the first 80% of the meshes, and scores the others."""
    train_files, _, test_files, _ = (
        np.array(list(data))[rows].tolist() for rows in meshes.split_meshes(data)
    )
    log.info(f"Training on {len(train_files)} meshes, testing on {len(test_files)}.")
    wide, metrics = training.train([data[name] for name in train_files], settings, trainer)
    test = report.MatchReport(wide, data, test_files)
    log.info(f"Exact matches on the test meshes: {test.scores['test_accuracy']:.2%}")
    files = {"train_files": train_files, "test_files": test_files}
    return Result(wide.network, test.scores | metrics | files, test.figures())


def evaluate(options: EvaluateOptions) -> Metrics:
    """Scores meshes that have the training meshes' vertex numbering."""
    model, metrics = runs.load_run(options.run, ["correspondence"])
    data = meshes.read_registered_meshes(options.data)
    if (count := len(next(iter(data.values())).vertices)) != model.output.shape[-1]:
        raise ValueError(
            f"The meshes in {options.data} have {count:,} vertices, and the run's had "
            f"{model.output.shape[-1]:,}. A score needs the same vertex numbering."
        )
    wide = wide_softmax.WideSoftmaxModel(model)
    wide.compile(None)
    trained = len(data.keys() & metrics["train_files"])
    return report.MatchReport(wide, data, list(data)).scores | prediction.overlap(trained, len(data))


def _reader(_: Metrics) -> Reader:
    return prediction.graph_reader(
        lambda file: meshes.read_mesh_graph(file)[2:], tf_spline.io.MESH_SUFFIXES, per_node=True
    )


RECIPE = Recipe(
    name="correspondence",
    help="Match the vertices of meshes that share one numbering, such as FAUST's.",
    settings=Settings,
    load=load,
    train=train,
    content=lambda data: [(mesh.vertices, mesh.faces) for mesh in data.values()],
    reader=_reader,
    evaluate=Command(EvaluateOptions, evaluate),
)
