"""A folder of class folders, whose images may differ in size, format, depth and orientation."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_models.datasets.class_folders import ClassFolders, class_folders
from keras_models.datasets.deep_image import BACKDROP, GREY, DeepImage
from keras_models.datasets.files import data_files
from keras_models.datasets.holdout import hold_out
from keras_models.datasets.image_files import FORMATS, IMAGE_SUFFIXES, decode
from keras_models.datasets.image_fingerprints import fingerprint
from keras_models.datasets.image_ranges import WHITE_8, Levels, Range, check_fits, fit_ranges, scaling
from keras_models.datasets.splits import Split
from keras_models.progress import map_in_threads

log = logging.getLogger(__name__)


class Summary(NamedTuple):
    """What is kept of a decoded image."""

    digest: str  # Of its pixels, whatever the format that stores them.
    is_blank: bool
    longer_side: int
    levels: Levels


@dataclasses.dataclass(frozen=True)
class ImageFolder(ClassFolders):
    """Labelled image files, all known to be readable. Make one with `image_folder`."""

    summaries: list[Summary]

    @property
    def typical_size(self) -> int:
        """The median of the images' longer sides."""
        return int(np.median([each.longer_side for each in self.summaries]))

    def split(self, seed: int) -> Split:
        """Keeps identical images, and those of one sub-folder, on one side."""
        digests = [each.digest for each in self.summaries]
        return hold_out(self, digests, seed, blank={each.digest for each in self.summaries if each.is_blank})

    def ranges(self, split: Split) -> list[Range]:
        """The training images' ranges. Held-out images may be outliers, but not of another depth."""
        ranges = fit_ranges([self.summaries[row].levels for row in split.train])
        for rows in (split.validation, split.test):
            images = sorted((self.summaries[row].levels.high, row) for row in rows)
            for white in {self.summaries[row].levels.white for row in rows}:
                alike = [row for _, row in images if self.summaries[row].levels.white == white]
                median = alike[len(alike) // 2]
                check_fits(self.summaries[median].levels, ranges, self.files[median])
        return ranges


@contextlib.contextmanager
def image_folder(path: Path | str) -> Iterator[ImageFolder]:
    """Finds the images in a folder or an archive, which stays unpacked for the length of the block.

    Each is decoded once, so that a damaged one is named before any training. None is kept in memory.
    """
    with data_files(path) as everything:
        images = [file for file in everything if file.suffix.lower() in IMAGE_SUFFIXES]
        if not images:
            raise ValueError(f"{path} holds no image in any of the formats {', '.join(FORMATS)}.")
        folders = class_folders(images, path)
        if skipped := sorted(set(everything) - set(folders.files)):
            example = os.path.relpath(skipped[0], folders.root)
            log.warning(f"Skipped {len(skipped):,} files that are not images of a class, such as {example}")
        yield ImageFolder(
            **vars(folders), summaries=map_in_threads(_summary, folders.files, "Checking images")
        )


def read_image(
    file: Path | str,
    size: int,
    keep_aspect: bool = False,
    ranges: Sequence[Range] | None = None,
    check: bool = True,
) -> np.ndarray:
    """An image as the models take it: upright RGB, `[size, size, 3]`, float32 from 0 to 1.

    A run of `train images` records its `keep_aspect` and `ranges` in metrics.json, under `preprocessing`.

    Args:
        keep_aspect: pads the image with grey to a square, instead of stretching it.
        ranges: the stored values that become 0 and 1. By default they are the format's black and white.
        check: refuses an image whose depth or values do not fit `ranges`.
    """
    image = decode(file)
    levels = _levels(image)
    if check:
        check_fits(levels, ranges, file)
    if isinstance(image, DeepImage):
        planes = np.moveaxis(image.scaled(*scaling(levels, ranges)), 2, 0)
        squares = [np.asarray(_square(Image.fromarray(plane), size, keep_aspect)) for plane in planes]
        return np.dstack(squares if len(squares) == 3 else squares * 3)
    return np.divide(np.asarray(_square(image, size, keep_aspect).convert("RGB")), WHITE_8, dtype=np.float32)


def _square(image: Image.Image, size: int, keep_aspect: bool) -> Image.Image:
    if not keep_aspect or image.width == image.height:
        return image.resize((size, size), Image.Resampling.BILINEAR)
    width, height = (max(round(side * size / max(image.size)), 1) for side in image.size)
    grey = GREY if image.mode == "F" else (BACKDROP,) * len(image.mode)
    square = Image.new(image.mode, (size, size), grey)
    resized = image.resize((width, height), Image.Resampling.BILINEAR)
    square.paste(resized, ((size - width) // 2, (size - height) // 2))
    return square


def _levels(image: Image.Image | DeepImage) -> Levels:
    """Fully transparent pixels do not count. 8-bit images are taken to use their whole range."""
    if not isinstance(image, DeepImage):
        return Levels(WHITE_8, 0, WHITE_8)
    visible = image.values if image.alpha is None else image.values[image.alpha[..., 0] > 0]
    return Levels(image.white, *((float(visible.min()), float(visible.max())) if visible.size else (0, 0)))


def _summary(file: Path) -> Summary:
    image = decode(file)
    sides = image.values.shape[:2] if isinstance(image, DeepImage) else image.size
    return Summary(*fingerprint(image), max(sides), _levels(image))
