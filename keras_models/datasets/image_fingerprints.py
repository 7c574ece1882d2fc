"""Digests of decoded pixels, which are equal for an image and its lossless copies in other formats."""

import hashlib
from collections.abc import Callable

import numpy as np
from PIL import Image

from keras_models.datasets.deep_image import DeepImage


def fingerprint(image: Image.Image | DeepImage) -> tuple[bytes, bool]:
    """Returns a digest of the pixels, and whether they are all the same."""
    pixels = _narrowed(image) if isinstance(image, DeepImage) else np.atleast_3d(np.asarray(image))
    if _holds(pixels, lambda part: (part == part[..., :1]).all()):  # Grey, perhaps stored as RGB.
        pixels = pixels[..., :1]
    digest = hashlib.sha256(repr(pixels.shape).encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.digest(), _holds(pixels, lambda part: (part == pixels[0, 0]).all())


def _narrowed(image: DeepImage) -> np.ndarray:
    """Undoes a conversion to a deeper format, whether it kept the numbers or scaled them to its white."""
    values = image.values
    if image.alpha is not None and image.alpha.min() < 1:
        values = image.scaled(0, image.white) * image.white
    for dtype in (np.uint8, np.uint16):
        white = np.iinfo(dtype).max
        for factor in (1, white / image.white):
            if _are_levels(values, factor, white):
                return (values * factor).round().astype(dtype)
    return values


def _are_levels(values: np.ndarray, factor: float, white: int) -> bool:
    """Whether `values * factor` are integers from 0 to `white`, within float32's rounding."""
    return _holds(
        values, lambda part: np.allclose((part * factor).round().clip(0, white), part * factor, 3e-7, 0)
    )


def _holds(pixels: np.ndarray, test: Callable[[np.ndarray], bool | np.bool_]) -> bool:
    """Tries the middle row first, which rules out nearly every image cheaply."""
    return bool(test(pixels[len(pixels) // 2]) and test(pixels))
