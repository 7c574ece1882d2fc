"""A cohort's folds or its fixed split. All scans of a person stay on one side."""

import collections

import numpy as np

from keras_models.cohort.cohort import Cohort
from keras_models.datasets.splits import Split, cross_validation, given_split, with_validation
from keras_models.tables.sheet import listing

_MIN_TRAINING_PEOPLE = 2  # Of each class. With fewer, the linear model cannot choose its penalty.


def plan_splits(cohort: Cohort, folds: int, seed: int) -> list[Split]:
    """The table's fixed split if it has one, and else `folds` folds. Too small a cohort is an error.

    A fixed split gets a validation set. Cross-validation gives up no training data for one.
    """
    labels = {record.label for record in cohort.records}
    if len(cohort.classes or labels) < 2:
        raise ValueError(f"There is nothing to learn: every scan's {cohort.label} is {listing(labels)}.")
    if cohort.records[0].side is None:
        _require(cohort, folds, f"{folds} folds need")
        splits = stratified_folds(cohort, folds, seed)
    else:
        splits = [_fixed_split(cohort)]
        _require(cohort.take(splits[0].test), 1, "The test needs")
    for split in splits:
        _require(cohort.take(split.train), _MIN_TRAINING_PEOPLE, "Training needs")
    if len(splits) > 1:
        return splits
    return [with_validation(splits[0], cohort.people, cohort.targets if cohort.classes else None, seed)]


def stratified_folds(cohort: Cohort, folds: int, seed: int) -> list[Split]:
    """Each person is tested once. The folds have like shares of each class, or of each range of numbers."""
    people, strata = cohort.people, cohort.strata
    if not cohort.classes:  # Ranges of at least `folds` people each.
        ranks = strata.argsort(kind="stable").argsort()
        strata = ranks * (len(ranks) // folds) // len(ranks)
    return cross_validation(people, strata, folds, seed)


def head_counts(cohort: Cohort) -> np.ndarray:
    """The number of people in each class, or for regression in all."""
    if cohort.classes:
        return np.bincount(cohort.strata, minlength=len(cohort.classes))
    return np.array([len(cohort.strata)])


def _fixed_split(cohort: Cohort) -> Split:
    split, records = given_split([str(each.side) for each in cohort.records]), cohort.records
    counts = collections.Counter(person for rows in split for person in {records[row].person for row in rows})
    if parted := sorted(person for person, count in counts.items() if count > 1):
        raise ValueError(
            f"The split puts {listing(parted)} on both sides, which would inflate the scores. "
            "All scans of a person must be on one side."
        )
    if not (len(split.train) and len(split.test)):
        raise ValueError(f"The split has no usable row for {'the test' if len(split.train) else 'training'}.")
    return split


def _require(cohort: Cohort, minimum: int, demand: str) -> None:
    counts = head_counts(cohort)
    if counts.min() < minimum:
        people = "person" if minimum == 1 else "people"
        whose = f" of each class, but {cohort.classes[counts.argmin()]} has" if cohort.classes else ", not"
        advice = " --classes leaves a class out." if len(counts) > 2 else ""
        raise ValueError(f"{demand} at least {minimum} {people}{whose} {counts.min()}.{advice}")
