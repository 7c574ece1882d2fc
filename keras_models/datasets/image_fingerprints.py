"""Digests of decoded pixels, which are equal for an image and its lossless copies in other formats."""

import functools
from collections.abc import Callable

import numpy as np
from PIL import Image

from keras_models.datasets.deep_image import DeepImage
from tf_spline.storage import digest


def fingerprint(image: Image.Image | DeepImage) -> tuple[str, bool]:
    """Returns a digest of the pixels, and whether they are all the same."""
    pixels = _at_original_depth(image) if isinstance(image, DeepImage) else np.atleast_3d(np.asarray(image))
    if _everywhere(pixels, lambda part: (part == part[..., :1]).all()):  # Grey, perhaps stored as RGB.
        pixels = pixels[..., :1]
    return digest(repr(pixels.shape), pixels), _everywhere(pixels, lambda part: (part == pixels[0, 0]).all())


def _at_original_depth(image: DeepImage) -> np.ndarray:
    """Undoes a conversion to a deeper format, whether it kept the values or rescaled them."""
    values = image.values
    if image.alpha is not None and image.alpha.min() < 1:
        values = image.scaled(0, image.white) * image.white
    for dtype in (np.uint8, np.uint16):
        for factor in (1, np.iinfo(dtype).max / image.white):
            if _everywhere(values, functools.partial(_is_integral, factor, dtype)):
                return (values * factor).round().astype(dtype)
    return values


def _is_integral(factor: float, dtype: type, values: np.ndarray) -> bool:
    """Whether `values * factor` are values of `dtype`, within float32's rounding."""
    return np.allclose((values * factor).round().clip(0, np.iinfo(dtype).max), values * factor, 3e-7, 0)


def _everywhere(pixels: np.ndarray, test: Callable[[np.ndarray], bool | np.bool_]) -> bool:
    """Whether all pixels pass. It tries the middle row first, which rules out nearly every image cheaply."""
    return bool(test(pixels[len(pixels) // 2]) and test(pixels))
