"""Dense correspondence between meshes, as in the SplineCNN paper's FAUST experiment."""

from __future__ import annotations

import itertools
import logging
from pathlib import Path
from typing import Literal

from etils import epy

from keras_models.recipes.recipe import Command, EvaluateOptions, Metrics, Reader, Recipe, Result
from keras_models.recipes.settings import TrainingSettings, by_recipe, data_option, option
from keras_models.recipes.surfaces import PREDICT

with epy.lazy_imports():
    import numpy as np

    import tf_spline
    from keras_models import prediction, runs
    from keras_models.datasets import meshes, surfaces
    from keras_models.recipes import fitting
    from keras_models.recipes.correspondence import reference, report, robust, training, wide_softmax
    from keras_models.recipes.surfaces import output

log = logging.getLogger(__name__)


class Settings(TrainingSettings):
    data: Path = data_option("meshes with one vertex numbering; in name order, the first 80% train")
    recipe: Literal["default", "paper", "robust"] = option(
        "default",
        "robust also matches scans that are rotated, remeshed or only a cloud, but less exactly; "
        "the paper's has no normalisation or residual connections, and can diverge",
    )
    epochs: int = option(
        by_recipe(None, paper=100),
        "passes over the data (default: until the validation score stops improving, up to 180; "
        "100 for the paper's; up to 100 for robust)",
        "N",
    )
    batch_size: int = by_recipe(1, robust=2)
    learning_rate: float = by_recipe(0.005, paper=0.01, robust=0.006)
    points: int = option(1024, "points that the robust recipe sees of a shape", "N", bounds=(64, 2**16))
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
    surface = reference.Reference(*next(iter(data.values()))[:2])
    if settings.recipe == "robust":
        model, metrics = robust.train([data[name] for name in train_files], surface, settings, trainer)
        test = robust.report(model, surface, data, test_files)
    else:
        wide, metrics = training.train([data[name] for name in train_files], settings, trainer)
        model, test = wide.network, report.exact_report(wide, data, test_files)
    log.info(f"Exact matches on the test meshes: {test.scores['test_accuracy']:.2%}")
    log.info(f"Mean geodesic error: {test.errors.mean():.4f}")
    files = {"train_files": train_files, "test_files": test_files}
    files["train_digests"] = [data[name].digest() for name in train_files]
    return Result(
        model,
        test.scores | metrics | files,
        itertools.chain([(output.REFERENCE_FILE, surface.write)], test.figures()),
    )


def evaluate(options: EvaluateOptions) -> Metrics:
    """Scores meshes that have the training meshes' vertex numbering."""
    model, metrics = runs.load_run(options.run, ["correspondence"])
    data = meshes.read_registered_meshes(options.data)
    surface = reference.Reference.read(options.run / output.REFERENCE_FILE) if _is_robust(metrics) else None
    expected = len(surface.vertices) if surface else model.output.shape[-1]
    if (count := len(next(iter(data.values())).vertices)) != expected:
        raise ValueError(
            f"The meshes in {options.data} have {count:,} vertices, and the run's had "
            f"{expected:,}. A score needs the same vertex numbering."
        )
    if surface:
        test = robust.report(model, surface, data, list(data))
    else:
        wide = wide_softmax.WideSoftmaxModel(model)
        wide.compile(None)
        test = report.exact_report(wide, data, list(data))
    return test.scores | prediction.training_overlap(metrics, [mesh.digest() for mesh in data.values()])


def _is_robust(metrics: Metrics) -> bool:
    return metrics["recipe"]["name"] == "robust"


def _reader(metrics: Metrics) -> Reader:
    if _is_robust(metrics):
        suffixes = tf_spline.io.MESH_SUFFIXES
        return Reader(surfaces.read_surface, suffixes, per_node=True, classifier=robust.classifier)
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
    predict=PREDICT,
    evaluate=Command(EvaluateOptions, evaluate),
)
