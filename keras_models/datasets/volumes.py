"""Preprocessed scans, kept on disk and streamed in augmented batches."""

import contextlib
import hashlib
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import tensorflow as tf

import tf_spline

_GAIN_DEVIATION = 0.05
_MOST_SHIFT = 2  # In voxels along each axis. It makes the strides sample other voxels each time.


class VolumeStore:
    """Volumes of one shape, unpacked into a file. Unzipping one would take longer than training on it."""

    def __init__(self, file: IO[bytes], shape: Sequence[int]) -> None:
        self._file, self.shape = file, tuple(shape)
        self.voxels = math.prod(shape)
        self.digests: list[bytes] = []  # Equal for equal volumes.

    def __len__(self) -> int:
        return len(self.digests)

    def append(self, volume: np.ndarray) -> None:
        if volume.shape != self.shape:
            raise ValueError(f"Expected a volume of shape {self.shape}. Received: {volume.shape}")
        content = volume.astype(np.float32, copy=False).tobytes()
        self._file.write(content)
        self._file.flush()
        self.digests.append(hashlib.sha256(content).digest())

    def __getitem__(self, row: int) -> np.ndarray:
        return self.part(row, 0, self.voxels).reshape(self.shape)

    def part(self, row: int, start: int, stop: int) -> np.ndarray:
        """A range of one volume's voxels, in C order."""
        size, offset = 4 * (min(stop, self.voxels) - start), 4 * (int(row) * self.voxels + start)
        return np.frombuffer(os.pread(self._file.fileno(), size, offset), np.float32)


@contextlib.contextmanager
def stored_volumes(files: Iterable[Path], shape: Sequence[int], folder: Path) -> Iterator[VolumeStore]:
    """Unpacks `files` into a nameless file in `folder`, which goes when the block or the process ends."""
    with tempfile.TemporaryFile(dir=folder) as file:
        store = VolumeStore(file, shape)
        for path in files:
            store.append(tf_spline.io.read_volume(path)[0])
        yield store


def training_batches(
    store: VolumeStore, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray, size: int, seed: int
) -> tf.data.Dataset:
    """Endless batches of shifted and brightened volumes. `targets` and `weights` go with `rows`.

    Nothing is mirrored, since a label may tell left from right.
    """

    def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rng = np.random.default_rng(seed)
        while True:
            for batch in epoch_batches(targets, weights, size, rng):
                volumes = np.zeros((size, *store.shape, 1), np.float32)
                for row, volume in zip(rows[batch], volumes, strict=True):
                    _augment(store[row], volume[..., 0], rng)
                yield volumes, targets[batch]

    signature = tf.TensorSpec((size, *store.shape, 1)), tf.TensorSpec((size,))
    return tf.data.Dataset.from_generator(batches, output_signature=signature).prefetch(1)


def epoch_batches(
    targets: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """`[steps, size]` indices, in which each comes as often as its weight asks, rounded up or down.

    Every batch spans the range of the targets. Batch normalisation would otherwise take away the mean of a
    batch that happened to be all old or all ill, which is the very thing to learn.
    """
    count = math.ceil(len(targets) / size) * size
    order = np.lexsort((rng.random(len(targets)), targets))
    ends = np.cumsum(weights[order])
    drawn = order[np.searchsorted(ends[:-1], (np.arange(count) + rng.random()) * ends[-1] / count)]
    return rng.permuted(drawn.reshape(size, -1), axis=1).T


def _augment(volume: np.ndarray, out: np.ndarray, rng: np.random.Generator) -> None:
    """Writes into `out`, which holds zeros."""
    shifts = rng.integers(-_MOST_SHIFT, _MOST_SHIFT + 1, 3)
    source, target = (
        tuple(
            slice(max(step, 0), size + min(step, 0)) for step, size in zip(steps, volume.shape, strict=True)
        )
        for steps in (shifts, -shifts)
    )
    np.multiply(volume[source], np.float32(rng.normal(1, _GAIN_DEVIATION)), out=out[target])
