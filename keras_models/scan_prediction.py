"""Applies a run of `train mri` to raw scans, and computes saliency maps."""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from nibabel.affines import voxel_sizes

from keras_models import prediction
from keras_models.preprocessing import METHOD_VERSION, Result, Settings, preprocess_scans, scan_name
from keras_models.preprocessing.volumes import Volume
from keras_models.recipes.mri import training
from keras_models.recipes.recipe import Rows
from keras_models.runs import load_run
from tf_spline.io import VOLUME_SUFFIXES, read_volume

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
        values = self.outputs(scan)
        return (self.classes[values.argmax()], values.max()) if self.classes else (values[0], None)

    def outputs(self, scan: Result) -> np.ndarray:
        """Returns the probability of each class, or the number."""
        return training.outputs(self.model, _read(scan, scan.volume).array[..., None], bool(self.classes))

    def rows(self, paths: Sequence[Path], saliency: Path | None = None) -> Rows:
        """The table of `tf-spline predict`. It also writes saliency maps, if given a folder for them."""
        files = prediction.find_files(paths, VOLUME_SUFFIXES)
        maps = _saliency_files(files, saliency) if saliency else {}

        def scan_row(scan: Result) -> Iterator[list[object]]:
            label, probability = self(scan)
            cells: list = [label, f"{probability:.4f}"] if self.classes else [float(f"{label:.6g}")]
            if maps:
                (in_mni, on_scan), (mni_file, scan_file) = self.saliency(scan), maps[scan.scan]
                in_mni.save(mni_file, "mni")
                on_scan.save(scan_file, "scanner")
                cells.append(str(scan_file))
            yield [str(scan.scan), *cells]

        header = ["file", "prediction", *["probability"] * bool(self.classes), *["saliency"] * bool(maps)]
        with tempfile.TemporaryDirectory(prefix="tf-spline-") as scratch:
            yield from prediction.table(header, self.preprocess(files, Path(scratch)), scan_row, "scans")

    def saliency(self, scan: Result) -> tuple[Volume, Volume]:
        """The smoothed gradient magnitude within the brain: in MNI space, and on the scan's grid.

        For a classifier, the output is the log odds of its most likely class.
        """
        brain = _read(scan, scan.volume)
        volume = tf.constant(brain.array)
        with tf.GradientTape() as tape:
            tape.watch(volume)
            ranked = tf.sort(self.model(volume[None, ..., None], training=False)[0], direction="DESCENDING")
            output = ranked[0] - tf.reduce_logsumexp(ranked[1:]) if self.classes else ranked[0]
        magnitudes = brain.with_data(np.abs(tape.gradient(output, volume)))
        smooth = magnitudes.blurred(_SALIENCY_SIGMA * voxel_sizes(brain.affine))
        in_mni = brain.with_data(smooth.array * _read(scan, scan.mask).array)
        placed = Volume(in_mni.array, scan.transform @ in_mni.affine)
        return in_mni, placed.resample(_read(scan, scan.scan_mask).grid)


def _read(scan: Result, file: Path | None) -> Volume:
    if file is None:
        raise ValueError(scan.error)
    return Volume(*read_volume(file, reorder=False))


def _saliency_files(scans: list[Path], folder: Path) -> dict[Path, tuple[Path, Path]]:
    """Names each scan's two maps after it, with a number in front if scans share a name."""
    names = {scan: scan_name(scan) for scan in scans}
    if len(set(names.values())) < len(names):
        names = {scan: f"{number}_{name}" for number, (scan, name) in enumerate(names.items(), start=1)}
    files = {
        scan: (folder / f"{name}_saliency_mni.nii.gz", folder / f"{name}_saliency.nii.gz")
        for scan, name in names.items()
    }
    if taken := next((file for pair in files.values() for file in pair if file.exists()), None):
        raise FileExistsError(f"{taken} exists. Choose another folder for --saliency.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # The maps show patients' brains.
    return files
