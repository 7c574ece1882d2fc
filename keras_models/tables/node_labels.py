"""Labels and splits as tables of nodes have them, where many rows may be unlabelled."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_models.tables.labels import NUMBER_ADVICE, SIDES, match_classes, read_labels, read_sides
from keras_models.tables.numbers import Missing, canonical, check_missing_codes, read_numbers, without_missing
from keras_models.tables.sheet import Column, Sheet, listing, plain

LABEL_COLUMNS = ("label", "class", "target", "y", "category", "labels")

_UNLABELLED = ("?", "unknown", "unlabeled", "unlabelled")
_MAX_CLASS_NUMBER, _MAX_NAMED_CLASS_NUMBER = 20, 1000  # The second holds in a column such as `label`.
_MASKS = {"train": ["train_mask"], "validation": ["val_mask", "valid_mask"], "test": ["test_mask"]}


def read_node_labels(
    column: Column, selected: Sequence[str] | None, regression: bool, missing: Missing
) -> tuple[np.ndarray, list[str] | None]:
    """Like `read_labels`, but integers that count up from 0 or 1 are classes too, among which -1 is no label.

    Returns:
        For each row its class's index or its number, or else NaN; and the classes.
    """
    column = _without_unlabelled(column, selected or (), missing)
    if not (selected or regression):
        selected = _class_numbers(column, missing)
    values, classes = read_labels(column, selected, regression, missing)
    return _as_array(values, classes), classes


def match_node_labels(column: Column, classes: Sequence[str], missing: Missing, strict: bool) -> np.ndarray:
    """Like `read_node_labels`, for the classes of a run. If `strict`, any other class is an error."""
    column = _without_unlabelled(column, classes, missing)
    values = match_classes(column, classes)
    for line, cell, value in zip(column.lines, column.values, values, strict=True):
        if strict and cell and value is None and canonical(cell) not in (-1, "-"):
            raise ValueError(f"Line {line}: {column.title} is {cell!r}, but the run has {listing(classes)}.")
    return _as_array(values, classes)


def find_sides(
    sheet: Sheet, title: str | None, is_labelled: np.ndarray
) -> tuple[list[str] | None, list[Column]]:
    """Returns each labelled row's side, if the table gives a split, and the columns that give it.

    Without a `title`, that is the column of train and test, or masks such as `train_mask`.
    """
    columns = [sheet.require(title)] if title else list(filter(_holds_sides, sheet.columns))
    if len(columns) > 1:
        raise ValueError(f"{listing(each.title for each in columns)} all hold a split. Choose with --split.")
    if columns:
        cells = [
            cell if labelled else "" for cell, labelled in zip(columns[0].cells, is_labelled, strict=True)
        ]
        return read_sides(dataclasses.replace(columns[0], cells=cells)), columns

    masks = {side: column for side, titles in _MASKS.items() for column in sheet.find_all(*titles)}
    sides = [""] * len(is_labelled)
    for side, mask in masks.items():
        flags = match_classes(mask, ["1", "true", "yes"])
        for row in np.flatnonzero(is_labelled & np.array(list(map(bool, flags)))):
            if sides[row]:
                raise ValueError(f"Line {mask.lines[row]} is in both the {sides[row]} and the {side} mask.")
            sides[row] = side
    return sides if masks else None, list(masks.values())


def _holds_sides(column: Column) -> bool:
    sides = {SIDES.get(cell.casefold()) for cell in set(column.cells)} - {None}
    return "train" in sides and len(sides) > 1


def _without_unlabelled(column: Column, classes: Sequence[str], missing: Missing) -> Column:
    words = set(_UNLABELLED) - set(map(canonical, classes)) if missing is None or missing else set()
    cells = ["" if cell.casefold() in words else cell for cell in column.cells]
    return without_missing(dataclasses.replace(column, cells=cells), missing)


def _class_numbers(column: Column, missing: Missing) -> list[str] | None:
    """The column's integers, if they number classes."""
    values = read_numbers(column, NUMBER_ADVICE)
    if values is None or not len(present := values[~np.isnan(values)]) or (present % 1).any():
        return None
    numbers = [int(number) for number in np.unique(present)]
    if numbers == [-1, 0, 1] and missing is None:
        raise ValueError(
            f"{column.title} is -1, 0 or 1. If -1 marks an unlabelled node, add --missing -1. "
            "If it is a class, add --missing none."
        )
    if numbers[0] == -1 and len(numbers) > 2 and (missing is None or missing):
        del numbers[0]
    title = plain(column.title)
    limit = _MAX_NAMED_CLASS_NUMBER if title.startswith("label") else _MAX_CLASS_NUMBER
    counts_up = 0 <= numbers[0] <= 1 and numbers[-1] <= min(limit, 1.25 * len(numbers))
    if title not in ("class", "category") and not (counts_up and 2 * len(numbers) <= len(present)):
        return None
    check_missing_codes(column, np.where(values == -1, np.nan, values), missing)
    return list(map(str, numbers))


def _as_array(values: Sequence[str | float | None], classes: Sequence[str] | None) -> np.ndarray:
    indices: dict = {name: index for index, name in enumerate(classes or ())}
    return np.array(values if classes is None else list(map(indices.get, values)), float)
