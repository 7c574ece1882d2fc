"""Divides labelled files into training and held-out sets that share no file's content and no group."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from keras_models.datasets.class_folders import ClassFolders
from tf_spline.data.split import merge_groups, split_rows

_FRACTIONS = (0.8, 0.2)


class Holdout(NamedTuple):
    """The rows of each side."""

    train: np.ndarray
    validation: np.ndarray  # Empty unless the folders give all three sides.
    test: np.ndarray
    unscored: np.ndarray  # Held out, but with the content or the group of a row on an earlier side.


def hold_out(
    data: ClassFolders, contents: Sequence[Hashable], seed: int, blank: Collection[Hashable] = ()
) -> Holdout:
    """Returns the folders' split, or else draws a fifth of each class for the test.

    Args:
        contents: a key for each file, such as a digest, that is equal for identical examples.
        blank: contents that unrelated groups may share, such as an all-black slice. They join no groups.
    """
    groups = [name.casefold() or row for row, name in enumerate(data.groups)]
    if data.sides:
        train, validation, test = (
            np.flatnonzero(np.array(data.sides) == side) for side in ("train", "validation", "test")
        )
        if not len(test):
            validation, test = test, validation
    else:
        links = [
            (key, name) if key in blank else key for key, name in zip(contents, data.groups, strict=True)
        ]
        merged = merge_groups(groups, links)
        _check_divisible(data, merged)
        train, test = split_rows(merged, _FRACTIONS, data.labels, seed)
        validation = test[:0]

    leaks = _leaks(validation, train, contents, groups)
    leaks |= _leaks(test, np.concatenate([train, validation]), contents, groups)
    unscored = np.array(sorted(leaks), int)
    holdout = Holdout(train, np.setdiff1d(validation, unscored), np.setdiff1d(test, unscored), unscored)
    _check_every_class(data, holdout, leaks)
    return holdout


def describe(data: ClassFolders, holdout: Holdout) -> str:
    """A table of the classes and their counts on each side."""
    sides = {side: rows for side, rows in holdout._asdict().items() if len(rows)}
    counts = [np.bincount(data.labels[rows], minlength=len(data.classes)) for rows in sides.values()]
    width = max(map(len, ["Class", *data.classes]))
    lines = [
        "The folders give the split." if data.sides else "The split is drawn at random.",
        f"{'Class':<{width}}" + "".join(f"{side.title():>12}" for side in sides),
    ]
    for name, *row in zip(data.classes, *counts, strict=True):
        lines.append(f"{name:<{width}}" + "".join(f"{count:>12,}" for count in row))
    if len(holdout.unscored):
        lines.append(
            f"Unscored files, such as {data.name(holdout.unscored[0])}, have a duplicate or a sub-folder "
            "of the same name on another side."
        )
    return "\n".join(lines)


def _leaks(held_out: np.ndarray, seen: np.ndarray, *keys: Sequence[Hashable]) -> dict[int, int]:
    """For each held-out row that shares a key with a seen row, that row."""
    leaks: dict[int, int] = {}
    for key in keys:
        owners = {key[row]: row for row in seen}
        leaks |= {row: owners[key[row]] for row in held_out if key[row] in owners}
    return leaks


def _check_divisible(data: ClassFolders, merged: np.ndarray) -> None:
    for label, name in enumerate(data.classes):
        rows = np.flatnonzero(data.labels == label)
        if len(rows) == 1:
            raise ValueError(f"The class {name} has 1 file, but needs one to train and one to test.")
        if len(set(merged[rows])) == 1:
            raise ValueError(
                f"The class {name} cannot be split into a training and a test set: all its {len(rows):,} "
                f"files, such as {data.name(rows[0])} and {data.name(rows[-1])}, are duplicates or share a "
                "sub-folder, and so must stay on one side. It needs a second independent example."
            )


def _check_every_class(data: ClassFolders, holdout: Holdout, leaks: dict[int, int]) -> None:
    for side, rows in (("training", holdout.train), ("test", holdout.test)):
        for label in np.setdiff1d(range(len(data.classes)), data.labels[rows]):
            message = f"The class {data.classes[label]} has no independent {side} file"
            if (row := next((row for row in leaks if data.labels[row] == label), None)) is not None:
                raise ValueError(
                    f"{message}: {data.name(row)} is a duplicate of {data.name(leaks[row])}, "
                    "or lies in a sub-folder of the same name."
                )
            raise ValueError(f"{message}. Add independent examples of it, or remove the class.")
