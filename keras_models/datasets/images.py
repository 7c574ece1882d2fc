"""A folder of class folders, whose images may differ in size, format, depth and orientation."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from keras_models.datasets.files import data_files

# Pillow knows many more, but would hand an EPS file to Ghostscript, whatever its name.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_SUFFIXES = {suffix for suffix, name in Image.registered_extensions().items() if name in _FORMATS}
_WHITE = {"I": 65535, "F": 1}  # By the first letter of the modes that have more than 8 bits.
_BACKDROP = (128, 128, 128, 255)  # Both black and white drawings show on it.
_TEST_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class ImageFolder:
    """Labelled image files, all known to be readable. Make one with `image_folder`."""

    root: Path
    files: list[Path]
    labels: np.ndarray  # [files], places in `classes`
    classes: list[str]
    typical_size: int  # The median of the images' longer sides.

    def split(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the training and the test files. The test has a fifth of each class, or one."""
        rng = np.random.default_rng(seed)
        is_test = np.zeros(len(self.files), bool)
        for label in range(len(self.classes)):
            rows = np.flatnonzero(self.labels == label)
            is_test[rng.choice(rows, max(round(len(rows) * _TEST_SHARE), 1), replace=False)] = True
        return np.flatnonzero(~is_test), np.flatnonzero(is_test)


@contextlib.contextmanager
def image_folder(path: Path | str) -> Iterator[ImageFolder]:
    """Finds the images in a folder or an archive, which stays unpacked for the length of the block.

    Each is decoded once, so that a damaged one is named before any training. None is kept in memory.
    """
    with data_files(path) as everything:
        images = [file for file in everything if file.suffix.lower() in _SUFFIXES]
        if not images:
            raise ValueError(f"{path} holds no image in any of the formats {', '.join(_FORMATS)}.")
        root = Path(os.path.commonpath([file.parent for file in images]))  # Archives often add a level.
        files = [file for file in images if file.parent != root]
        names = [file.relative_to(root).parts[0] for file in files]
        _check_classes(collections.Counter(names), path)
        if strays := sorted(set(everything) - set(files)):
            example = os.path.relpath(strays[0], root)
            print(f"Files skipped as no image of a class: {len(strays):,}, such as {example}")
        with concurrent.futures.ThreadPoolExecutor() as pool:
            sides = list(pool.map(lambda file: max(_decode(file).size), files))
        classes, labels = np.unique(names, return_inverse=True)
        yield ImageFolder(root, files, labels, classes.tolist(), int(np.median(sides)))


def read_image(file: Path | str, size: int) -> np.ndarray:
    """An image as the models take it: upright RGB, stretched to `[size, size, 3]`, float32 from 0 to 1."""
    image = _decode(file).resize((size, size), Image.Resampling.BILINEAR)
    pixels = np.asarray(image, np.float32)
    return pixels / 255 if image.mode == "RGB" else np.dstack([pixels] * 3)


def _decode(file: Path | str) -> Image.Image:
    """Returns mode RGB, or for deep grey images mode F from 0 to 1, where Pillow's conversion would clip."""
    try:
        with Image.open(file, formats=_FORMATS) as stored:
            image = ImageOps.exif_transpose(stored)
        if white := _WHITE.get(image.mode[0]):
            pixels = np.asarray(image, np.float32)
            if not 0 <= pixels.min() <= pixels.max() <= white:
                raise ValueError(
                    f"its values go from {pixels.min()} to {pixels.max()}, not within 0 to {white}"
                )
            return Image.fromarray(pixels / white)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, _BACKDROP), image.convert("RGBA"))
        return image.convert("RGB")
    except Exception as error:  # A damaged image can raise nearly anything.
        raise ValueError(f"Cannot read the image {file}: {error}") from None


def _check_classes(counts: collections.Counter[str], path: Path | str) -> None:
    if len(counts) < 2:
        raise ValueError(f"{path} must hold a folder of images for each of at least 2 classes.")
    names = {name.lower() for name in counts}
    if names & {"train", "training"} and names & {"test", "testing", "val", "valid", "validation"}:
        raise ValueError(
            f"{path} holds the splits {sorted(counts)}, not classes. Pass one of them as --data."
        )
    for name, count in counts.items():
        if count < 2:
            raise ValueError(
                f"The class {name} in {path} has 1 image, but needs one to train and one to test."
            )
