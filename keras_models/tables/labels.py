"""Parses a column of labels into classes or numbers, and a column that gives the split."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_models.tables.numbers import Missing, canonical, check_missing_codes, read_numbers, without_missing
from keras_models.tables.sheet import Column, listing

_MAX_NUMERIC_CLASSES = 5  # Such as the clinical dementia rating's 0, 0.5, 1, 2 and 3.
# These classes come first, so that the positive class is the disease.
_CONTROLS = {"cn", "nc", "nl", "hc", "ctl", "ctrl", "control", "controls", "normal", "healthy", "nondemented"}
_CONTROLS |= {"no", "none", "negative", "neg", "-"}
NUMBER_ADVICE = "Correct or empty it, or name the classes with --classes."
SIDES = dict.fromkeys(("train", "training"), "train") | dict.fromkeys(("test", "testing"), "test")
SIDES |= dict.fromkeys(("val", "valid", "validation", "dev"), "validation")


class Labels(NamedTuple):
    values: Sequence[str | float | None]  # For each row a class or a number, or `None` if it is missing.
    classes: list[str] | None  # Those selected, in order. `None` for regression.


def read_labels(column: Column, selected: Sequence[str] | None, regression: bool, missing: Missing) -> Labels:
    """Words, and a few numbers that recur, are classes unless `regression` is set. Other numbers are not.

    `missing` lists the values that mean no label. Any other number that looks like a missing-value code is an
    error, unless `missing` is empty.
    """
    column = without_missing(column, missing)
    if selected:
        return _classes(column, selected)
    numbers = read_numbers(column, NUMBER_ADVICE, regression)
    if numbers is None:
        codes = {cell: key for cell in set(column.values) if isinstance(key := canonical(cell), float)}
        check_missing_codes(column, np.array([codes.get(cell, math.nan) for cell in column.values]), missing)
        return _classes(column)
    check_missing_codes(column, numbers, missing)
    values = [None if math.isnan(number) else number for number in numbers.tolist()]
    distinct, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    if regression or len(distinct) > max(2, min(_MAX_NUMERIC_CLASSES, counts.sum() // 2)):
        return Labels(values, None)
    names = {number: f"{number:.15g}" for number in distinct.tolist()}
    return Labels(list(map(names.get, values)), list(names.values()))


def match_classes(column: Column, classes: Sequence[str]) -> list[str | None]:
    """For each row, which of `classes` it holds in any spelling."""
    names = {canonical(name): name for name in classes}
    if len(names) < len(classes):
        raise ValueError(f"--classes names a class twice: {listing(classes)}.")
    matches = {cell: names.get(canonical(cell)) for cell in set(column.cells)}
    return [matches[cell] for cell in column.cells]


def read_sides(column: Column) -> list[str]:
    """For each row "train", "validation" or "test", or "" if its cell is empty."""
    for line, cell in zip(column.lines, column.values, strict=True):
        if cell and cell.casefold() not in SIDES:
            raise ValueError(f"Line {line}: {column.title} is {cell!r}, not train or test.")
    return [SIDES.get(cell.casefold(), "") for cell in column.values]


def _classes(column: Column, selected: Sequence[str] = ()) -> Labels:
    taken = set(map(canonical, selected))
    others: dict[str | float, str] = {}
    for cell, _ in collections.Counter(filter(None, column.values)).most_common():
        if (key := canonical(cell)) not in taken:
            others.setdefault(key, cell)  # A class takes its commonest spelling.
    values = match_classes(column, [*selected, *others.values()])
    present = sorted(set(filter(None, values)), key=lambda c: (canonical(c) not in _CONTROLS, c.casefold()))
    # Without other labels, an absent class is no misspelling. A test set may lack one.
    if (absent := [name for name in selected if name not in present]) and others:
        raise ValueError(f"No row is of the class {listing(absent)}. The labels are: {listing(present)}.")
    return Labels(values, list(selected) or present)
