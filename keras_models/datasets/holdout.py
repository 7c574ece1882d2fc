"""Divides labelled files into training and held-out sets that share no file's content and no group."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from keras_models.datasets.class_folders import ClassFolders
from keras_models.datasets.splits import Split, given_split, random_split, with_validation
from tf_spline.data.split import merge_groups


def hold_out(
    data: ClassFolders, contents: Sequence[Hashable], seed: int, blank: Collection[Hashable] = ()
) -> Split:
    """Returns the folders' split, or else draws a fifth of each class for the test.

    Without a validation folder, a tenth of the training files are the validation set.

    Args:
        contents: a key for each file, such as a digest, that is equal for identical examples.
        blank: contents that unrelated groups may share, such as an all-black slice. They join no groups.
    """
    groups = [name.casefold() or row for row, name in enumerate(data.groups)]
    links = [(key, name) if key in blank else key for key, name in zip(contents, data.groups, strict=True)]
    merged = merge_groups(groups, links)
    if data.sides:
        split = given_split(data.sides)
    else:
        _check_divisible(data, merged)
        split = random_split(merged, data.labels, seed)
    train, validation, test, _ = with_validation(split, merged, data.labels, seed)

    leaks = _leaks(validation, train, contents, groups)
    leaks |= _leaks(test, np.concatenate([train, validation]), contents, groups)
    unscored = np.array(sorted(leaks), int)
    split = Split(train, np.setdiff1d(validation, unscored), np.setdiff1d(test, unscored), unscored)
    _check_every_class(data, split, leaks)
    return split


def describe(data: ClassFolders, split: Split) -> str:
    """A table of the classes and their counts on each side."""
    sides = {side: rows for side, rows in split._asdict().items() if len(rows)}
    counts = [np.bincount(data.labels[rows], minlength=len(data.classes)) for rows in sides.values()]
    width = max(map(len, ["Class", *data.classes]))
    lines = [
        "The folders give the split." if data.sides else "The split is drawn at random.",
        f"{'Class':<{width}}" + "".join(f"{side.title():>12}" for side in sides),
    ]
    for name, *row in zip(data.classes, *counts, strict=True):
        lines.append(f"{name:<{width}}" + "".join(f"{count:>12,}" for count in row))
    if len(split.unscored):
        lines.append(
            f"Unscored files, such as {data.name(split.unscored[0])}, have a duplicate or a sub-folder "
            "of the same name on another side."
        )
    return "\n".join(lines)


def file_names(data: ClassFolders, split: Split) -> dict[str, list[str]]:
    """The entries of metrics.json that name the held-out files."""
    return {f"{side}_files": list(map(data.name, getattr(split, side))) for side in Split._fields[1:]}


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


def _check_every_class(data: ClassFolders, split: Split, leaks: dict[int, int]) -> None:
    for side, rows in (("training", split.train), ("test", split.test)):
        for label in np.setdiff1d(range(len(data.classes)), data.labels[rows]):
            message = f"The class {data.classes[label]} has no independent {side} file"
            if (row := next((row for row in leaks if data.labels[row] == label), None)) is not None:
                raise ValueError(
                    f"{message}: {data.name(row)} is a duplicate of {data.name(leaks[row])}, "
                    "or lies in a sub-folder of the same name."
                )
            raise ValueError(f"{message}. Add independent examples of it, or remove the class.")
