"""Parses columns of numbers in any usual notation, and detects missing-value codes such as -1 and 999."""

import contextlib
import dataclasses
import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from keras_models.tables.sheet import Column, folded, listing

Missing = Sequence[str | float] | None  # The values that mean missing. If empty, every number is real.

_NO_NUMBER = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "."}  # Among words, "-" may be a class.

# ADNI has -1 and -4, and ABIDE -9999. Other studies fill the field with one digit, or count down from nines.
_MISSING_CODE = re.compile(r"-[14789]|-(77|88|98)|-?(99|7{3,}|8{3,}|9{2,}[6-9])(\.9+)?")
_MIN_RATIO = 1.5  # Between a code and the nearest real value of its sign.
_MAX_AGE = 130
_DIFFERENCE_WORDS = {"gap", "delta", "diff", "difference", "change", "residual", "centred", "centered", "z"}


def read_numbers(column: Column, advice: str, required: bool = False) -> np.ndarray | None:
    """Returns float64 values with NaN for a missing one, or `None` if most of the column is words.

    Args:
        advice: ends the message about a word among numbers.
        required: whether a column of words is an error too.
    """
    usual, other = ",." if column.separator == ";" else ".,"
    if not re.search(f"[_{other}]", "".join(column.values)):  # The common case, which NumPy can parse.
        with contextlib.suppress(ValueError):
            numbers = np.array([cell.replace(usual, ".") or "nan" for cell in column.values], float)
            if not np.isinf(numbers).any():
                return numbers

    readings = {cell: _readings(cell) for cell in dict.fromkeys(column.values) if cell not in _NO_NUMBER}
    if not required and 2 * sum(map(bool, readings.values())) <= len(readings):
        return None
    # 1,234 is ambiguous. The unambiguous values, or else the separator, decide the decimal mark.
    marks = {mark for each in readings.values() if len(each) == 1 for mark in each}
    values = {}
    for cell, each in readings.items():
        if len(set(each.values())) == 1:
            values[cell] = next(iter(each.values()))
        elif each and (len(marks) == 1 or (not marks and usual in cell)):
            values[cell] = each[next(iter(marks), usual)]
        else:
            line = column.lines[column.values.index(cell)]
            if not each:
                raise ValueError(f"Line {line}: {column.title} is {cell!r}, not a number. {advice}")
            raise ValueError(
                f"Line {line}: {cell!r} may be {each['.']:g} or {each[',']:g}. "
                "Write it without a thousands separator, or with another number of decimals."
            )
    return np.array([values.get(cell, math.nan) for cell in column.values])


def canonical(cell: str) -> str | float:
    """The form that all spellings of a value share: its number, or its case-folded words."""
    numbers = set(_readings(cell).values())
    return numbers.pop() if len(numbers) == 1 else " ".join(folded(cell).split())


def without_number_format(cell: str) -> str:
    """For ids: pandas writes 77 as 77.0 in a column with gaps, and a spreadsheet may group thousands."""
    if re.fullmatch(r"[1-9]\d{0,2}([,\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]\d{3})+", cell):
        return re.sub(r"\D", "", cell)
    return re.sub(r"^(\d+)[.,]0$", r"\1", cell)


def without_missing(column: Column, missing: Missing) -> Column:
    """Empties the cells whose values are declared as missing."""
    if not missing:
        return column
    declared = {canonical(str(value)) for value in missing}
    empty = {cell for cell in set(column.cells) if canonical(cell) in declared}
    return dataclasses.replace(column, cells=["" if cell in empty else cell for cell in column.cells])


def check_missing_codes(column: Column, numbers: np.ndarray, missing: Missing) -> None:
    """Refuses numbers that look like undeclared missing-value codes, unless `missing` is empty."""
    if missing is not None and not missing:
        return
    values = np.unique(numbers[~np.isnan(numbers)])
    codes = _outlying_codes(values)
    if codes := codes | _negative_ages(column.title, values[~np.isin(values, list(codes))]):
        texts = [f"{code:.15g}" for code in sorted(codes)]
        lines = [column.lines[row] for row in np.flatnonzero(np.isin(numbers, list(codes)))]
        raise ValueError(
            f"Line{'s' * (len(lines) > 1)} {listing(lines)}: {column.title} is {' or '.join(texts)}, "
            f"which may stand for a missing value. If so, add --missing {' '.join(texts)}. "
            "If every value is real, add --missing none."
        )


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


def _outlying_codes(values: np.ndarray) -> set[float]:
    """Of sorted, distinct values."""

    def is_code(value: float) -> bool:
        return bool(_MISSING_CODE.fullmatch(f"{value:.15g}"))

    if not any(map(is_code, [*values[:1], *values[-1:]])) or values.tolist() == [-1, 1]:  # Two classes.
        return set()
    suspects = set(filter(is_code, values.tolist()))
    real = set(values.tolist()) - suspects
    for value in sorted(suspects, key=abs):  # A real -1 makes -4 more plausible.
        if real and not _is_outlier(value, sorted(real)):
            real.add(value)
    return suspects - real


def _is_outlier(value: float, real: list[float]) -> bool:
    low, high = real[0], real[-1]
    if value < 0 <= low:  # The only negative value is real if it continues a scale, as in -1, 0, 1, 2.
        return low - value > max((second - first for first, second in itertools.pairwise(real)), default=1)
    # An age of 99 is real among the old, and a volume of 999 among others near it.
    nearest = min(max(value, low), high)
    is_near = nearest and 1 / _MIN_RATIO <= value / nearest <= _MIN_RATIO
    return abs(value - nearest) > high - low and not is_near


def _negative_ages(title: str, values: np.ndarray) -> set[float]:
    """Among children's ages, -1 is no outlier, but still a code. Negative fractions mean z-scores."""
    words = set(re.findall(r"[^\W\d_]+", folded(title)))
    are_years = "age" in words and words.isdisjoint(_DIFFERENCE_WORDS) and values.max(initial=0) <= _MAX_AGE
    negatives = set(values[values < 0].tolist()) if are_years else set()
    return negatives if all(value.is_integer() for value in negatives) else set()
