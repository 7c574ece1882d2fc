"""Correspondence that survives rotation, other units, remeshing and holes, and also takes point clouds."""

import functools
from pathlib import Path

import keras
import numpy as np

from keras_models import prediction, shape_networks
from keras_models.datasets import surfaces
from keras_models.datasets.meshes import Mesh
from keras_models.datasets.shapes import PoolStore
from keras_models.datasets.splits import Split, with_validation
from keras_models.recipes import fitting
from keras_models.recipes.correspondence import Settings
from keras_models.recipes.correspondence.reference import Reference
from keras_models.recipes.correspondence.report import MatchReport
from keras_models.recipes.recipe import Result
from keras_models.recipes.surfaces import inference, training, views
from keras_models.recipes.surfaces.output import REFERENCE_FILE
from tf_spline.io import Shape

_BUDGET = 10_000  # Examples in a default training.


def train(
    meshes: list[Mesh], reference: Reference, settings: Settings, trainer: fitting.Trainer | None
) -> Result:
    """Trains a network to name the reference's patch at each point of a surface."""
    rows, vertex_numbers = np.arange(len(meshes)), surfaces.Labels(np.arange(len(reference.vertices)))
    with PoolStore.temporary() as pools:
        for mesh in meshes:
            pools.append(
                surfaces.point_pool(_as_shape(mesh), views.pool_size(settings.points), vertex_numbers)
            )
        examples = training.Examples(
            pools,
            settings.points,
            _BUDGET,
            views.Augmentation(stretch=0.1, bend=0.03),
            point_labels=reference.patches.take,
            pose=reference.limbs().bend,
        )
        return training.train(
            lambda: shape_networks.shape_segmenter(reference.num_patches, settings.points),
            examples,
            with_validation(Split(rows), rows, None, settings.seed),
            settings,
            trainer,
        )


def report(
    model: keras.Model, reference: Reference, meshes: dict[str, Mesh], test_files: list[str]
) -> MatchReport:
    match = _matcher(model, reference)
    return MatchReport(lambda mesh: match(_as_shape(mesh))[0], meshes, test_files)


def classifier(model: keras.Model, run: Path) -> prediction.Classifier:
    return _matcher(model, Reference.read(run / REFERENCE_FILE))


def _matcher(model: keras.Model, reference: Reference) -> prediction.Classifier:
    """Returns a function from a shape to the reference vertex of each of its own, and a probability."""
    return functools.partial(
        inference.element_predictions, model, refine=reference.make_continuous, decode=reference.decode
    )


def _as_shape(mesh: Mesh) -> Shape:
    return Shape(mesh.vertices, mesh.faces, None, None, {}, {}, np.arange(len(mesh.faces)), len(mesh.faces))
