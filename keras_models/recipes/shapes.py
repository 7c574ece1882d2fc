"""Classification of meshes and point clouds, given as a folder per class."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from etils import epy

from keras_models.recipes.recipe import Command, EvaluateOptions, Metrics, Reader, Recipe, Result
from keras_models.recipes.settings import data_option
from keras_models.recipes.surfaces import PREDICT, SurfaceSettings

with epy.lazy_imports():
    import keras
    import numpy as np

    import tf_spline
    from keras_models import prediction, runs, scores, shape_networks
    from keras_models.datasets import class_folders, files, holdout, shapes, surfaces
    from keras_models.recipes import fitting
    from keras_models.recipes.surfaces import inference, training, views

_BUDGET = 16_000  # Examples in a default training.

log = logging.getLogger(__name__)


class Settings(SurfaceSettings):
    data: Path = data_option("class folders of meshes or clouds; without a test folder, a fifth is held out")
    batch_size: int = 8
    points: int = 512


@contextlib.contextmanager
def load(settings: Settings) -> Iterator[shapes.ShapeSet]:
    """Yields the checked shapes. An archive stays unpacked for the length of the `with` block."""
    with (
        _folders(settings.data) as folders,
        shapes.shape_set(folders, views.pool_size(settings.points)) as data,
    ):
        yield data


def train(data: shapes.ShapeSet, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains with balanced classes, and scores the held-out shapes."""
    folders, split = data.folders, data.split(settings.seed, settings.axes)
    log.info(holdout.describe(folders, split))
    # Proportions may tell classes apart, so they change little.
    augmentation = views.Augmentation(stretch=0.1)
    model, metrics = training.train(
        lambda: shape_networks.shape_classifier(len(folders.classes), settings.points, axes=settings.axes),
        training.Examples(data.pools, settings.points, _BUDGET, augmentation, shape_labels=folders.labels),
        split,
        settings,
        trainer,
    )
    for side, rows in (("validation", split.validation), ("test", split.test)):
        if len(rows):
            logits, _ = _classify_files(model, [folders.files[row] for row in rows])
            metrics = scores.class_scores(folders.labels[rows], logits, side) | metrics
    metrics["per_class"] = scores.per_class_scores(metrics["confusion_matrix"], folders.classes)
    log.info(scores.report(metrics, folders.classes))
    metrics |= {"classes": folders.classes, **holdout.file_names(folders, split), **data.record(split)}
    figure = tf_spline.plot.confusion_matrix(metrics["confusion_matrix"], folders.classes)
    return Result(model, metrics, [("confusion.png", figure)])


def evaluate(options: EvaluateOptions) -> Metrics:
    """Scores every shape of a folder per class."""
    model, metrics = runs.load_run(options.run, ["shapes"])
    classes = metrics["classes"]
    with _folders(options.data, classes) as folders:
        labels = prediction.class_numbers(folders.classes, classes, options.data)[folders.labels]
        logits, keys = _classify_files(model, folders.files)
    result = scores.class_scores(labels, logits)
    result |= {"classes": classes, "per_class": scores.per_class_scores(result["confusion_matrix"], classes)}
    return result | prediction.training_overlap(metrics, keys)


@contextlib.contextmanager
def _folders(path: Path, known: Sequence[str] = ()) -> Iterator[class_folders.ClassFolders]:
    with files.data_files(path) as found:
        yield class_folders.class_folders(shapes.shape_files(found, path, tables=True), path, known)


def _classify_files(model: keras.Model, paths: Sequence[Path]) -> tuple[np.ndarray, list[str]]:
    """Returns each file's log probabilities, and its `geometry_key`."""
    probabilities, keys = [], []
    for shape, _ in shapes.read_all(paths, None, "Scoring"):
        probabilities.append(inference.shape_probabilities(model, shape))
        keys.append(shapes.geometry_key(shape))
    return np.log(np.maximum(probabilities, np.finfo(float).tiny)), keys


def _reader(metrics: Metrics) -> Reader:
    def classifier(model: keras.Model, _: Path) -> prediction.Classifier:
        return lambda shape: inference.most_likely(inference.shape_probabilities(model, shape)[None])

    tables = {Path(name).suffix.lower() for name in metrics["test_files"]} & set(shapes.TABLE_SUFFIXES)
    return Reader(surfaces.read_surface, (*tf_spline.io.MESH_SUFFIXES, *tables), classifier=classifier)


RECIPE = Recipe(
    name="shapes",
    help="Classify your own meshes or point clouds, given as a folder per class.",
    settings=Settings,
    load=load,
    train=train,
    content=lambda data: data.content(),
    reader=_reader,
    predict=PREDICT,
    evaluate=Command(EvaluateOptions, evaluate),
)
