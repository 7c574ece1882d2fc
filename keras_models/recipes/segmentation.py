"""Segmentation of meshes and point clouds, with a label for each vertex or each face."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from etils import epy

from keras_models.recipes.recipe import Command, EvaluateOptions, Metrics, Reader, Recipe, Result
from keras_models.recipes.settings import data_option, option
from keras_models.recipes.surfaces import PREDICT, SurfaceSettings

with epy.lazy_imports():
    import keras
    import numpy as np

    import tf_spline
    from keras_models import prediction, runs, scores, shape_networks
    from keras_models.datasets import files, holdout, part_labels, shapes, surfaces
    from keras_models.recipes import fitting
    from keras_models.recipes.surfaces import inference, training, views

_BUDGET = 12_000  # Examples in a default training.
_MAX_CLASSES = 1000

log = logging.getLogger(__name__)


class Settings(SurfaceSettings):
    data: Path = data_option("meshes or clouds, each with labels in a .txt or .seg file or in a PLY property")
    per: Literal["vertex", "face"] | None = option(None, "what the labels are of, where both would fit")
    batch_size: int = 4


@contextlib.contextmanager
def load(settings: Settings) -> Iterator[shapes.ShapeSet]:
    """Yields the checked shapes. An archive stays unpacked for the length of the `with` block."""
    with _labelled_files(settings.data, settings.per) as (paths, read_labels):
        folders = shapes.split_folders(paths)
        with shapes.shape_set(folders, views.pool_size(settings.points), read_labels) as data:
            yield data


def train(data: shapes.ShapeSet, settings: Settings, trainer: fitting.Trainer | None = None) -> Result:
    """Trains on points drawn by area, and scores the labelled vertices or faces of the held-out shapes."""
    folders, split = data.folders, data.split(settings.seed, settings.axes)
    classes = _classes(data, split.train)
    log.info(holdout.describe(folders, split))
    examples = training.Examples(
        data.pools,
        settings.points,
        _BUDGET,
        views.Augmentation(stretch=0.2, bend=0.04),
        point_labels=lambda values: np.where(values < 0, -1, np.searchsorted(classes, values)),
    )
    model, metrics = training.train(
        lambda: shape_networks.shape_segmenter(len(classes), settings.points, axes=settings.axes),
        examples,
        split,
        settings,
        trainer,
    )
    assert data.read_labels
    for side, rows in (("validation", split.validation), ("test", split.test)):
        if len(rows):
            table, _ = _confusion(model, [folders.files[row] for row in rows], data.read_labels, classes)
            metrics = scores.segmentation_scores(table, classes, side) | metrics
    log.info(scores.segmentation_report(metrics))
    per_face = np.mean([each.per_face for each in data.summaries]) > 0.5
    metrics |= {"classes": classes, "per": "face" if per_face else "vertex"}
    metrics |= holdout.file_names(folders, split) | data.record(split)
    figure = tf_spline.plot.confusion_matrix(metrics["confusion_matrix"], list(map(str, classes)))
    return Result(model, metrics, [("confusion.png", figure)])


def evaluate(options: EvaluateOptions) -> Metrics:
    """Scores the labelled vertices or faces of every shape."""
    model, metrics = runs.load_run(options.run, ["segmentation"])
    classes = metrics["classes"]
    with _labelled_files(options.data, metrics["per"]) as (paths, read_labels):

        def read_known(file: Path, shape: tf_spline.io.Shape) -> surfaces.Labels:
            labels = read_labels(file, shape)
            if len(unknown := np.setdiff1d(labels.values[labels.values >= 0], classes)):
                raise ValueError(f"{file} has the label {unknown[0]}, but the run knows only {classes}.")
            return labels

        table, keys = _confusion(model, paths, read_known, classes)
    result = scores.segmentation_scores(table, classes) | {"classes": classes}
    return result | prediction.training_overlap(metrics, keys)


@contextlib.contextmanager
def _labelled_files(path: Path, per: str | None) -> Iterator[tuple[list[Path], shapes.LabelReader]]:
    with files.data_files(path) as found:
        paths = shapes.shape_files(found, path)
        yield paths, part_labels.LabelFiles(found, paths, per).read


def _classes(data: shapes.ShapeSet, train: np.ndarray) -> list[int]:
    """The labels that occur, in order. Negative ones mark unlabelled elements."""
    values = [each.label_values[each.label_values >= 0] for each in data.summaries]
    classes = np.unique(np.concatenate(values))
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise ValueError(
            f"The shapes have {len(classes):,} different labels, but need 2 to {_MAX_CLASSES:,}."
        )
    for label in np.setdiff1d(classes, np.concatenate([values[row] for row in train])):
        row = next(row for row, each in enumerate(values) if label in each)
        log.warning(f"the label {label} of {data.folders.name(row)} is in no training shape.")
    return classes.tolist()


def _confusion(
    model: keras.Model, paths: Sequence[Path], read_labels: shapes.LabelReader, classes: list[int]
) -> tuple[np.ndarray, list[str]]:
    """Returns the confusion matrix over all labelled elements, and each file's `geometry_key`."""
    table, keys = np.zeros((len(classes),) * 2, np.int64), []
    for shape, labels in shapes.read_all(paths, read_labels, "Scoring"):
        assert labels
        predicted, _ = inference.element_predictions(model, shape, labels.per_face)
        is_labelled = labels.values >= 0
        np.add.at(table, (np.searchsorted(classes, labels.values[is_labelled]), predicted[is_labelled]), 1)
        keys.append(shapes.geometry_key(shape))
    return table, keys


def _reader(metrics: Metrics) -> Reader:
    def classifier(model: keras.Model, _: Path) -> prediction.Classifier:
        per_face = metrics["per"] == "face"
        return lambda shape: inference.element_predictions(model, shape, per_face and len(shape.faces) > 0)

    return Reader(surfaces.read_surface, tf_spline.io.MESH_SUFFIXES, per_node=True, classifier=classifier)


RECIPE = Recipe(
    name="segmentation",
    help="Label the vertices or faces of your own meshes or point clouds.",
    settings=Settings,
    load=load,
    train=train,
    content=lambda data: data.content(),
    reader=_reader,
    predict=PREDICT,
    evaluate=Command(EvaluateOptions, evaluate),
)
