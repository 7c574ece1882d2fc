"""Applies a run of `train mri` to raw scans, and shows which voxels its answer is sensitive to."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from nibabel.affines import voxel_sizes

from keras_models.preprocessing import METHOD_VERSION, Result, Settings, preprocess_scans
from keras_models.preprocessing.volumes import Volume
from keras_models.recipes.mri import outputs
from keras_models.runs import load_run
from tf_spline.io import read_volume

# In voxels. The gradient changes sign from tissue to tissue, and the strides leave a grid.
_SALIENCY_SIGMA = 2


class ScanPredictor:
    """The model of the run in `path`, with that run's preprocessing. `orientation` replaces the run's."""

    def __init__(self, path: Path, orientation: str | None = None) -> None:
        self.model, self.metrics = load_run(path, tasks=["mri"])
        if self.metrics.get("preprocessing_version") != METHOD_VERSION:
            raise ValueError(f"{path} was trained on scans preprocessed by a method that this release lacks.")
        self.classes: list[str] | None = self.metrics["classes"]
        settings = Settings(**self.metrics["preprocessing"])
        self.settings = dataclasses.replace(settings, orientation=orientation or settings.orientation)

    def preprocess(self, scans: Sequence[Path], out: Path) -> list[Result]:
        return preprocess_scans(scans, out, self.settings)

    def __call__(self, scan: Result) -> tuple[str | float, float | None]:
        """Returns the most likely class and its probability, or a number and `None`."""
        values = outputs(
            self.model, _read(scan, scan.volume).array[..., None], is_classifier=bool(self.classes)
        )
        return (self.classes[values.argmax()], values.max()) if self.classes else (values[0], None)

    def saliency(self, scan: Result) -> tuple[Volume, Volume]:
        """The smoothed size of the answer's gradient within the brain: in MNI space, and on the scan's grid.

        For a classifier, the answer is the log odds of its most likely class.
        """
        brain = _read(scan, scan.volume)
        volume = tf.constant(brain.array)
        with tf.GradientTape() as tape:
            tape.watch(volume)
            ranked = tf.sort(self.model(volume[None, ..., None], training=False)[0], direction="DESCENDING")
            answer = ranked[0] - tf.reduce_logsumexp(ranked[1:]) if self.classes else ranked[0]
        sizes = brain.with_data(np.abs(tape.gradient(answer, volume)))
        smooth = sizes.blurred(_SALIENCY_SIGMA * voxel_sizes(brain.affine))
        in_mni = brain.with_data(smooth.array * _read(scan, scan.mask).array)
        placed = Volume(in_mni.array, scan.transform @ in_mni.affine)
        return in_mni, placed.resample(_read(scan, scan.scan_mask).grid)


def _read(scan: Result, file: Path | None) -> Volume:
    if file is None:
        raise ValueError(scan.error)
    return Volume(*read_volume(file, reorder=False))
