"""Parses a column of labels into classes or numbers, and detects missing-value codes such as -1 and 999."""

import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from keras_models.cohort.sheet import Column, folded, listing

_MAX_NUMERIC_CLASSES = 5  # Such as the clinical dementia rating's 0, 0.5, 1, 2 and 3.
_NO_NUMBER = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "."}  # Among words, "-" may be a class.
# These classes come first, so that the positive class is the disease.
_CONTROLS = {"cn", "nc", "nl", "hc", "ctl", "ctrl", "control", "controls", "normal", "healthy", "nondemented"}
_CONTROLS |= {"no", "none", "negative", "neg", "-"}

# ADNI has -1 and -4, and ABIDE -9999. Other studies fill the field with one digit, or count down from nines.
_MISSING_CODE = re.compile(r"-[14789]|-(77|88|98)|-?(99|7{3,}|8{3,}|9{2,}[6-9])(\.9+)?")
_MIN_RATIO = 1.5  # Between a code and the nearest real value of its sign.
_MAX_AGE = 130
_DIFFERENCE_WORDS = {"gap", "delta", "diff", "difference", "change", "residual", "centred", "centered", "z"}


class Labels(NamedTuple):
    values: Sequence[str | float | None]  # For each row a class or a number, or `None` if it is missing.
    classes: list[str] | None  # Those selected, in order. `None` for regression.


def read_labels(
    column: Column, selected: Sequence[str] | None, regression: bool, missing: Sequence[str | float] | None
) -> Labels:
    """Words, and a few numbers that recur, are classes unless `regression` is set. Other numbers are not.

    `missing` lists the values that mean no label. Any other number that looks like a missing-value code is an
    error, unless `missing` is empty.
    """
    declared = {_key(str(value)) for value in missing or ()}
    column = dataclasses.replace(column, cells=["" if _key(c) in declared else c for c in column.cells])
    if selected:
        return _classes(column, selected)
    distinct = set(column.values) - _NO_NUMBER
    are_words = not regression and 2 * sum(bool(_readings(cell)) for cell in distinct) <= len(distinct)
    numbers = [_readings(cell).get(".") for cell in column.cells] if are_words else _numbers(column)
    if missing is None or declared:
        _check_missing_codes(column, numbers)
    if are_words:
        return _classes(column)
    counts = collections.Counter(number for number in numbers if number is not None)
    if regression or len(counts) > max(2, min(_MAX_NUMERIC_CLASSES, counts.total() // 2)):
        return Labels(numbers, None)
    names = {number: f"{number:.15g}" for number in sorted(counts)}
    return Labels([None if number is None else names[number] for number in numbers], list(names.values()))


def _key(label: str) -> str | float:
    """The canonical form of a label, which all its spellings share."""
    numbers = set(_readings(label).values())
    return numbers.pop() if len(numbers) == 1 else " ".join(folded(label).split())


def _classes(column: Column, selected: Sequence[str] = ()) -> Labels:
    names = {_key(name): name for name in selected}
    if len(names) < len(selected):
        raise ValueError(f"--classes names a class twice: {listing(selected)}.")
    for cell, _ in collections.Counter(filter(None, column.values)).most_common():
        names.setdefault(_key(cell), cell)  # A class takes its commonest spelling.
    values = [names.get(_key(cell)) for cell in column.cells]
    present = sorted(set(filter(None, values)), key=lambda c: (_key(c) not in _CONTROLS, c.casefold()))
    if absent := [name for name in selected if name not in present]:
        raise ValueError(f"No row is of the class {listing(absent)}. The labels are: {listing(present)}.")
    return Labels(values, list(selected) or present)


def _numbers(column: Column) -> list[float | None]:
    readings = list(map(_readings, column.values))
    # 1,234 is ambiguous. The unambiguous values, or else the separator, decide the decimal mark.
    marks = {mark for each in readings if len(each) == 1 for mark in each}
    usual = "," if column.separator == ";" else "."
    numbers: list[float | None] = []
    for line, cell, each in zip(column.lines, column.values, readings, strict=True):
        if not each and cell not in _NO_NUMBER:
            raise ValueError(
                f"Line {line}: {column.title} is {cell!r}, not a number. "
                "Correct or empty it, or name the classes with --classes."
            )
        if len(set(each.values())) < 2:
            numbers.append(next(iter(each.values()), None))
        elif len(marks) == 1 or (not marks and usual in cell):
            numbers.append(each[next(iter(marks), usual)])
        else:
            raise ValueError(
                f"Line {line}: {cell!r} may be {each['.']:g} or {each[',']:g}. "
                "Write it without a thousands separator, or with another number of decimals."
            )
    return numbers


def _readings(cell: str) -> dict[str, float]:
    """The cell's value for each decimal mark with which it parses as a number."""
    text = re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}\b)", "", folded(cell))
    text = text.replace("\N{MINUS SIGN}", "-")
    readings = {}
    for mark, group in (".,", ",."):
        whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+"
        if re.fullmatch(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", text):
            readings[mark] = float(text.replace(group, "").replace(mark, "."))
    return {mark: value for mark, value in readings.items() if math.isfinite(value)}


def _check_missing_codes(column: Column, numbers: Sequence[float | None]) -> None:
    values = {number for number in numbers if number is not None}
    codes = _outlying_codes(values)
    if codes := codes | _negative_ages(column.title, values - codes):
        texts = [f"{code:.15g}" for code in sorted(codes)]
        lines = [line for line, number in zip(column.lines, numbers, strict=True) if number in codes]
        raise ValueError(
            f"Line{'s' * (len(lines) > 1)} {listing(lines)}: {column.title} is {' or '.join(texts)}, "
            f"which may stand for a missing value. If so, add --missing {' '.join(texts)}. "
            "If every value is real, add --missing none."
        )


def _outlying_codes(values: set[float]) -> set[float]:
    if values == {-1, 1}:  # A usual coding of two classes.
        return set()
    suspects = {value for value in values if _MISSING_CODE.fullmatch(f"{value:.15g}")}
    real = values - suspects
    for value in sorted(suspects, key=abs):  # A real -1 makes -4 more plausible.
        if real and not _is_outlier(value, sorted(real)):
            real.add(value)
    return values - real


def _is_outlier(value: float, real: list[float]) -> bool:
    low, high = real[0], real[-1]
    if value < 0 <= low:  # The only negative value is real if it continues a scale, as in -1, 0, 1, 2.
        return low - value > max((second - first for first, second in itertools.pairwise(real)), default=1)
    # An age of 99 is real among the old, and a volume of 999 among others near it.
    nearest = min(max(value, low), high)
    is_near = nearest and 1 / _MIN_RATIO <= value / nearest <= _MIN_RATIO
    return abs(value - nearest) > high - low and not is_near


def _negative_ages(title: str, values: set[float]) -> set[float]:
    """Among children's ages, -1 is no outlier, but still a code. Negative fractions mean z-scores."""
    words = set(re.findall(r"[^\W\d_]+", folded(title)))
    are_years = "age" in words and words.isdisjoint(_DIFFERENCE_WORDS) and max(values, default=0) <= _MAX_AGE
    negatives = {value for value in values if value < 0}
    return negatives if are_years and all(value.is_integer() for value in negatives) else set()
