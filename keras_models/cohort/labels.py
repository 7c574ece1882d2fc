"""A column of labels, as classes or as numbers."""

import collections
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from keras_models.cohort.missing_codes import check_missing_codes
from keras_models.cohort.sheet import Row, Sheet, folded, is_missing, listing

_MAX_NUMBERED_CLASSES = 5  # Such as the clinical dementia rating's 0, 0.5, 1, 2 and 3.
_NO_NUMBER = {"-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "."}  # Among words, "-" may be a class.
# These come first, so that sensitivity is to the disease.
_CONTROLS = {"cn", "nc", "nl", "hc", "ctl", "ctrl", "control", "controls", "normal", "healthy", "nondemented"}
_CONTROLS |= {"no", "none", "negative", "neg", "-"}


class Labels(NamedTuple):
    values: list[str | float | None]  # For each row a class or a number, or `None` if it is missing.
    classes: list[str] | None  # Those selected, in order. `None` for regression.


def read_labels(
    sheet: Sheet,
    column: int,
    selected: Sequence[str] | None,
    regression: bool,
    missing: Sequence[str | float] | None = None,
) -> Labels:
    """Words, and a few numbers that recur, are classes unless `regression` is set. Other numbers are not.

    `missing` lists the values that mean no label. Any other number that looks like a code for that is an
    error, unless `missing` is empty.
    """
    declared = {_key(str(value)) for value in missing or ()}
    rows = [
        Row(line, ["" if _key(cells[column]) in declared else cells[column]]) for line, cells in sheet.rows
    ]
    sheet = Sheet([sheet.header[column]], rows, sheet.separator)
    cells = sheet.cells(0)
    if selected:
        return _classes(cells, selected)
    distinct = {cell for cell in cells if not is_missing(cell) and cell not in _NO_NUMBER}
    are_words = not regression and 2 * sum(bool(_readings(cell)) for cell in distinct) <= len(distinct)
    numbers = [_readings(cell).get(".") for cell in cells] if are_words else _numbers(sheet, 0)
    if missing is None or declared:
        check_missing_codes(sheet.header[0], [row.line for row in rows], numbers)
    if are_words:
        return _classes(cells)
    counts = collections.Counter(number for number in numbers if number is not None)
    if regression or len(counts) > max(2, min(_MAX_NUMBERED_CLASSES, counts.total() // 2)):
        return Labels(list(numbers), None)
    names = {number: f"{number:.15g}" for number in sorted(counts)}
    return Labels([None if number is None else names[number] for number in numbers], list(names.values()))


def _key(label: str) -> str | float:
    """What the spellings of one label share."""
    numbers = set(_readings(label).values())
    return numbers.pop() if len(numbers) == 1 else " ".join(folded(label).split())


def _classes(cells: list[str], selected: Sequence[str] = ()) -> Labels:
    names = {_key(name): name for name in selected}
    if len(names) < len(selected):
        raise ValueError(f"--classes names a class twice: {listing(selected)}.")
    keys = {}
    for cell, _ in collections.Counter(cells).most_common():  # A class takes its commonest spelling.
        keys[cell] = _key(cell)
        if not is_missing(cell):
            names.setdefault(keys[cell], cell)
    values = [names.get(keys[cell]) for cell in cells]
    present = sorted(
        set(filter(None, values)), key=lambda name: (_key(name) not in _CONTROLS, name.casefold())
    )
    if absent := [name for name in selected if name not in present]:
        raise ValueError(f"No row is of the class {listing(absent)}. The labels are: {listing(present)}.")
    return Labels(list(values), list(selected) or present)


def _numbers(sheet: Sheet, column: int) -> list[float | None]:
    readings = [_readings(cell) for cell in sheet.cells(column)]
    # 1,234 reads either way. Values that do not, or else the separator, tell the decimal mark.
    marks = {mark for each in readings if len(each) == 1 for mark in each}
    usual = "," if sheet.separator == ";" else "."
    numbers: list[float | None] = []
    for (line, cells), each in zip(sheet.rows, readings, strict=True):
        cell = cells[column]
        if is_missing(cell) or cell in _NO_NUMBER:
            numbers.append(None)
        elif not each:
            raise ValueError(
                f"Line {line}: {sheet.header[column]} is {cell!r}, not a number. "
                "Correct or empty it, or name the classes with --classes."
            )
        elif len(set(each.values())) == 1:
            numbers.append(next(iter(each.values())))
        elif len(marks) == 1 or (not marks and usual in cell):
            numbers.append(each[next(iter(marks), usual)])
        else:
            raise ValueError(
                f"Line {line}: {cell!r} may be {each['.']:g} or {each[',']:g}. "
                "Write it without a thousands separator, or with another number of decimals."
            )
    return numbers


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = re.sub(r"(?<=\d)[\s'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}\b)", "", folded(cell))
    text = text.replace("\N{MINUS SIGN}", "-")
    readings = {}
    for mark, group in (".,", ",."):
        whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+"
        if re.fullmatch(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", text):
            readings[mark] = float(text.replace(group, "").replace(mark, "."))
    return {mark: value for mark, value in readings.items() if math.isfinite(value)}
