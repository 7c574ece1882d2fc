"""Intensity normalisation: the stored values that a run maps to 0 and 1, and a check of new images.

A 16-bit file often holds 10, 12 or 14 bits and does not say so. Only its values can tell.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypedDict

WHITE_8 = 255
_FULL = 0.9  # Training images that span this share of their format's range are taken to use all of it.


class Levels(NamedTuple):
    """An image's white level, which identifies its bit depth, and its minimum and maximum."""

    white: int
    low: float
    high: float

    @property
    def bits(self) -> int:
        """The binary exponent of its largest magnitude: 12 for values that reach 2,048 to 4,095."""
        return math.frexp(max(-self.low, self.high))[1]


class Range(TypedDict):
    """What metrics.json records of the training images of one depth."""

    white: int
    low: float
    high: float
    bits: list[int]  # Each `Levels.bits` that occurs.


EIGHT_BIT = Range(white=WHITE_8, low=0, high=WHITE_8, bits=[8])


def fit_ranges(training: Sequence[Levels]) -> list[Range]:
    """Returns a range for each depth among the training images."""
    ranges = []
    for white in sorted({image.white for image in training}):
        images = [image for image in training if image.white == white]
        low, high = min(image.low for image in images), max(image.high for image in images)
        if low == high or (0 <= low <= high <= white and high - low >= _FULL * white):
            low, high = min(low, 0), max(high, white)
        ranges.append(Range(white=white, low=low, high=high, bits=sorted({image.bits for image in images})))
    return ranges


def scaling(image: Levels, ranges: Iterable[Range] | None) -> tuple[float, float]:
    """Returns the values to map to 0 and 1: the range of the image's depth, or else its format's."""
    same = [(each["low"], each["high"]) for each in ranges or () if each["white"] == image.white]
    return same[0] if same else (0, image.white)


def check_fits(image: Levels, ranges: Sequence[Range] | None, name: object) -> None:
    """Refuses an image that `scaling` would not make comparable with the training images."""
    found = f"The image {name} has {_describe(*image)}"
    if ranges is None:
        if not 0 <= image.low <= image.high <= image.white:
            raise ValueError(f"{found}, not within 0 to {image.white}.")
    elif not _fits(image, ranges):
        trained = " and ".join(_describe(each["white"], each["low"], each["high"]) for each in ranges)
        raise ValueError(
            f"{found}, unlike the training images, which have {trained}. Convert it to their depth and scale."
        )


def _fits(image: Levels, ranges: Sequence[Range]) -> bool:
    for each in ranges:
        if each["white"] == image.white:
            span = each["high"] - each["low"]
            is_near = each["low"] - span <= image.low and image.high <= each["high"] + span
            # Usual depths are 2 bits apart.
            is_alike = any(abs(bits - image.bits) < 2 for bits in each["bits"])
            return image.white == WHITE_8 or (is_near and is_alike)
    # Between depths, the conversion is known only if both sides use their format's whole range.
    is_full = image.low >= 0 and image.white / 4 < image.high <= image.white
    return is_full and any(map(_is_full, ranges))


def _is_full(trained: Range) -> bool:
    """One saturated pixel gives 12-bit data the range of 16 bits, so all but black images must agree."""
    white = trained["white"]
    quarter = Levels(white, 0, white / 4).bits
    is_bright = all(bits >= quarter for bits in trained["bits"] if bits)
    return (trained["low"], trained["high"]) == (0, white) and is_bright


def _describe(white: int, low: float, high: float) -> str:
    depth = "float" if white == 1 else f"{white.bit_length()}-bit"
    return f"{depth} values from {low:g} to {high:g}"
