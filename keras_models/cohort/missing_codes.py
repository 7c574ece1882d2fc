"""Finds numbers such as -1 and 999 that stand for a missing value, by how far they lie from the rest."""

import itertools
import re
from collections.abc import Sequence

from keras_models.cohort.sheet import folded, listing

# ADNI has -1 and -4, and ABIDE -9999. Other studies fill the field with one digit, or count down from nines.
_CODE = re.compile(r"-[14789]|-(77|88|98)|-?(99|7{3,}|8{3,}|9{2,}[6-9])(\.9+)?")
_MIN_RATIO = 1.5  # Between a code and the nearest real value of its sign.
_MAX_AGE = 130
_DIFFERENCE_WORDS = {"gap", "delta", "diff", "difference", "change", "residual", "centred", "centered", "z"}


def check_missing_codes(title: str, lines: Sequence[int], numbers: Sequence[float | None]) -> None:
    """Raises a `ValueError` that says how to declare any such codes in a column."""
    values = {number for number in numbers if number is not None}
    codes = _codes(values)
    codes |= _negative_ages(title, values - codes)
    if codes:
        texts = [f"{code:.15g}" for code in sorted(codes)]
        found = [line for line, number in zip(lines, numbers, strict=True) if number in codes]
        raise ValueError(
            f"{'Line' if len(found) == 1 else 'Lines'} {listing(found)}: {title} is {' or '.join(texts)}, "
            f"which may stand for a missing value. If so, add --missing {' '.join(texts)}. "
            "If every value is real, add --missing none."
        )


def _codes(values: set[float]) -> set[float]:
    suspects = {value for value in values if _CODE.fullmatch(f"{value:.15g}")}
    real = sorted(values - suspects)
    if not real:  # Among words, or alone.
        return suspects
    if values == {-1, 1}:  # A usual coding of two classes.
        return set()
    codes = set()
    for value in sorted(suspects, key=abs):  # A real -1 makes -4 more plausible.
        if _is_outlying(value, real):
            codes.add(value)
        else:
            real = sorted([*real, value])
    return codes


def _negative_ages(title: str, values: set[float]) -> set[float]:
    """Among children's ages, -1 is not far from the rest. Fractions below 0 mean standardised ages."""
    words = set(re.findall(r"[^\W\d_]+", folded(title)))
    are_years = "age" in words and words.isdisjoint(_DIFFERENCE_WORDS) and max(values, default=0) <= _MAX_AGE
    negatives = {value for value in values if value < 0}
    return negatives if are_years and all(value.is_integer() for value in negatives) else set()


def _is_outlying(value: float, real: list[float]) -> bool:
    low, high = real[0], real[-1]
    if value < 0 <= low:  # The only negative value is real if it continues a scale, as in -1, 0, 1, 2.
        return low - value > max((second - first for first, second in itertools.pairwise(real)), default=1)
    # An age of 99 is real among the old, and a volume of 999 among others near it.
    nearest = min(max(value, low), high)
    is_near = nearest and 1 / _MIN_RATIO <= value / nearest <= _MIN_RATIO
    return abs(value - nearest) > high - low and not is_near
