"""MNIST, and its look-alikes such as Fashion-MNIST, from the four idx files."""

import gzip
import math
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_models.datasets.files import data_files
from tf_spline.io import bounded

# An idx file goes on with its rank, a big-endian uint32 per axis, and the values.
_UNSIGNED_BYTES = b"\0\0\x08"
_MAX_VALUES = 2**30


class Digits(NamedTuple):
    images: np.ndarray  # [B, 28, 28] float32 in [0, 1]
    labels: np.ndarray  # [B]

    @staticmethod
    def from_pixels(pixels: np.ndarray, labels: np.ndarray) -> "Digits":
        """`pixels` go from 0 to 255."""
        return Digits(pixels.astype(np.float32).reshape(-1, 28, 28) / 255, labels.astype(np.int32))

    def take(self, rows: np.ndarray) -> "Digits":
        return Digits(self.images[rows], self.labels[rows])

    def sample(self, size: int, seed: int) -> "Digits":
        """A random subset, whatever its classes. With one seed, a larger subset holds each smaller one."""
        if not 1 <= size <= len(self.labels):
            raise ValueError(f"The training size must be from 1 to {len(self.labels):,}, not {size:,}.")
        return self.take(np.random.default_rng(seed).permutation(len(self.labels))[:size])


def read_mnist(path: Path | str | None = None) -> tuple[Digits, Digits]:
    """Returns the training and the test digits in a folder or an archive, or else from Keras's download."""
    if path is None:
        return _download()
    with data_files(path) as files:
        return _read_part("train", files, path), _read_part("t10k", files, path)


def read_test_digits(path: Path | str) -> Digits:
    """Returns the digits of the two `t10k` files in a folder or an archive."""
    with data_files(path) as files:
        return _read_part("t10k", files, path)


def read_idx(file: Path, rank: int) -> np.ndarray:
    """Reads an idx file of unsigned bytes with `rank` axes. One whose name ends in `.gz` is decompressed."""
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as stream:
            shape = _idx_shape(stream.read(4 + 4 * rank), rank, file)
            size = math.prod(shape)
            content = b"".join(bounded.chunks(stream, size + 1))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"Cannot decompress {file}: {error}") from None
    if len(content) != size:
        raise ValueError(
            f"{file} is truncated or damaged: its shape {shape} needs {size:,} bytes, "
            f"but it holds {'more' if len(content) > size else format(len(content), ',')}."
        )
    return np.frombuffer(content, np.uint8).reshape(shape)


def _idx_shape(header: bytes, rank: int, file: Path) -> tuple[int, ...]:
    magic, length = _UNSIGNED_BYTES + bytes([rank]), 4 + 4 * rank
    if not header.startswith(magic) or len(header) < length:
        raise ValueError(
            f"{file} is not an idx{rank} file of bytes, whose header has {length} bytes and starts with "
            f"{magic.hex()}. It starts with {header.hex() or 'nothing'}."
        )
    shape = tuple(np.frombuffer(header, ">u4", rank, offset=4).tolist())
    if math.prod(filter(None, shape)) > _MAX_VALUES:
        raise ValueError(f"{file} claims the shape {shape}, past the limit of {_MAX_VALUES:,} values.")
    return shape


def _read_part(part: str, files: list[Path], path: Path | str) -> Digits:
    image_file = _find(f"{part}-images-idx3-ubyte", files, path)
    label_file = _find(f"{part}-labels-idx1-ubyte", files, path)
    pixels, labels = read_idx(image_file, 3), read_idx(label_file, 1)
    if pixels.shape[1:] != (28, 28) or len(pixels) == 0:
        raise ValueError(f"{image_file} must hold images of 28 x 28 pixels, but has shape {pixels.shape}.")
    if len(labels) != len(pixels):
        raise ValueError(f"{label_file} has {len(labels):,} labels for {len(pixels):,} images.")
    if labels.max() > 9:
        raise ValueError(f"{label_file} must hold labels from 0 to 9, but has {labels.max()}.")
    return Digits.from_pixels(pixels, labels)


def _find(name: str, files: list[Path], path: Path | str) -> Path:
    """Some copies spell it `train-images.idx3-ubyte`, and many keep the gzipped file beside the plain one."""
    matches = [file for file in files if file.name.lower().removesuffix(".gz").replace(".", "-") == name]
    if not matches:
        raise ValueError(f"{path} holds no file named {name} or {name}.gz.")
    # Kaggle's copy repeats each file in a folder of the same name. Other folders may be other data sets.
    folders = sorted({file.parent.parent if file.parent.name == name else file.parent for file in matches})
    if len(folders) > 1:
        raise ValueError(f"Both {folders[0]} and {folders[1]} hold {name}. Choose one of them as --data.")
    return matches[0]


def _download() -> tuple[Digits, Digits]:
    import keras

    try:
        train, test = keras.datasets.mnist.load_data()
    except Exception as error:  # Keras raises a plain Exception when it cannot fetch a file.
        raise OSError(f"Cannot download MNIST. Pass its idx files as --data. {error}") from error
    return Digits.from_pixels(*train), Digits.from_pixels(*test)
