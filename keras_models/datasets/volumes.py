"""Preprocessed scans, kept on disk and streamed in augmented batches."""

import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_models.datasets.sampling import epoch_batches
from tf_spline.io import read_volume

_MAX_SHIFT = 0.4  # In voxels: about the error of a registration. Larger shifts would blur the anatomy.


class VolumeStore(AbstractContextManager):
    """Volumes of one shape, uncompressed in a file. Decompressing one takes longer than training on it.

    It is an unnamed temporary file in `folder`, deleted when the `with` block or the process ends.
    """

    def __init__(self, volumes: Iterable[np.ndarray], shape: Sequence[int], folder: Path) -> None:
        self.shape, self.voxels, self.folder = tuple(shape), math.prod(shape), folder
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        for volume in volumes:
            if volume.shape != self.shape:
                raise ValueError(f"Expected a volume of shape {self.shape}. Received: {volume.shape}")
            self._file.write(volume.astype(np.float32, copy=False).tobytes())
        self._file.flush()

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def __len__(self) -> int:
        return self._file.tell() // (4 * self.voxels)

    def __getitem__(self, row: int) -> np.ndarray:
        return self.part(row, 0, self.voxels).reshape(self.shape)

    def part(self, row: int, start: int, stop: int) -> np.ndarray:
        """A range of one volume's voxels, in C order."""
        size, offset = 4 * (min(stop, self.voxels) - start), 4 * (int(row) * self.voxels + start)
        return np.frombuffer(os.pread(self._file.fileno(), size, offset), np.float32)


def stored_scans(files: Iterable[Path], shape: Sequence[int], folder: Path) -> VolumeStore:
    """Scans on a grid of this shape, each with a channel axis."""
    return VolumeStore((read_volume(file)[0][..., None] for file in files), (*shape, 1), folder)


def training_batches(
    store: VolumeStore,
    rows: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    size: int,
    seed: int,
    mirror: bool = False,
) -> tf.data.Dataset:
    """Endless batches of slightly shifted volumes. `targets` and `weights` go with `rows`.

    With `mirror`, half of them have left and right swapped.
    """

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rng = np.random.default_rng(seed)
        while True:
            for batch in epoch_batches(targets, weights, size, rng):
                volumes = np.empty((size, *store.shape), np.float32)
                for row, volume in zip(rows[batch], volumes, strict=True):
                    _shift(store[row][:: -1 if mirror and rng.random() < 0.5 else 1], volume, rng)
                yield volumes, targets[batch]

    signature = tf.TensorSpec((size, *store.shape)), tf.TensorSpec((size,))
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(1)


def _shift(volume: np.ndarray, out: np.ndarray, rng: np.random.Generator) -> None:
    """Writes `volume` into `out`, moved by a fraction of a voxel in one of the six directions."""
    axis, step, weight = rng.integers(3), rng.choice([-1, 1]), np.float32(rng.uniform(0, _MAX_SHIFT))
    np.multiply(volume, 1 - weight, out=out)
    source, target = (np.moveaxis(each, axis, 0)[::step] for each in (volume, out))
    target[1:] += weight * source[:-1]
