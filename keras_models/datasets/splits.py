"""Training, validation and test sets, as row numbers. Every task's split is a `Split` made here."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from tf_spline.data.split import split_rows

_TEST_SHARE, _VALIDATION_SHARE = 0.2, 0.1
NO_ROWS = np.zeros(0, int)


class Split(NamedTuple):
    """The rows of each side."""

    train: np.ndarray
    validation: np.ndarray = NO_ROWS
    test: np.ndarray = NO_ROWS
    unscored: np.ndarray = NO_ROWS  # Held out, but with the content or the group of a row on an earlier side.


def consecutive_split(order: np.ndarray, **sizes: int) -> Split:
    """Gives the named sides consecutive rows of `order`, as the papers' protocols do."""
    return Split(**dict(zip(sizes, np.split(order, np.cumsum(list(sizes.values()))), strict=False)))


def given_split(sides: Sequence[str] | np.ndarray) -> Split:
    """From each row's side. Without test rows, the validation rows are the test set."""
    train, validation, test = (np.flatnonzero(np.asarray(sides) == side) for side in Split._fields[:3])
    return Split(train, validation, test) if len(test) else Split(train, test=validation)


def random_split(groups: Sequence[Hashable] | np.ndarray, classes: np.ndarray | None, seed: int) -> Split:
    """Draws a fifth of each class for the test. The rows of a group stay on one side."""
    train, test = split_rows(groups, (1 - _TEST_SHARE, _TEST_SHARE), classes, seed)
    return Split(train, test=test)


def with_validation(split: Split, groups: np.ndarray, classes: np.ndarray | None, seed: int) -> Split:
    """Moves a tenth of the training rows to the validation set, unless there is one.

    Groups stay whole, and every class keeps at least half of its rows, so a tiny set may give none.
    """
    groups = groups[split.train]
    if len(split.validation) or len(set(groups)) < 2:
        return split
    classes = np.zeros(len(groups), int) if classes is None else classes[split.train]
    shares = 1 - _VALIDATION_SHARE, _VALIDATION_SHARE
    _, drawn = split_rows(groups, shares, classes, seed, cover_strata=False)
    counts = np.bincount(classes)
    is_scarce = 2 * np.bincount(classes[drawn], minlength=len(counts)) > counts
    drawn = drawn[~np.isin(groups[drawn], groups[is_scarce[classes]])]
    return split._replace(train=np.delete(split.train, drawn), validation=split.train[drawn])


def cross_validation(groups: np.ndarray, strata: np.ndarray, folds: int, seed: int) -> list[Split]:
    """Tests each group in one fold. `groups` has a number per row, and `strata` a class per group."""
    from sklearn.model_selection import StratifiedKFold

    tested = StratifiedKFold(folds, shuffle=True, random_state=seed).split(strata, strata)
    return [given_split(np.where(np.isin(groups, each), "test", "train")) for _, each in tested]
