"""Scores in which each person weighs the same, with 95% confidence intervals from resampling people."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_models.cohort.cohort import Cohort
from keras_models.cohort.splits import head_counts
from keras_models.scores import accuracies, confusion

_RESAMPLES = 2000
_TAIL = 0.025

Scorer = Callable[[np.ndarray], dict[str, float]]  # From the records' weights.


def score(cohort: Cohort, outputs: np.ndarray, seed: int = 0) -> dict[str, Any]:
    """Returns scores under names such as `test_auc`, and their `intervals` under the same names.

    Args:
        outputs: for each record `[classes]` values that grow with a class's likelihood, or `[1]`, the number.
    """
    scorer = (_class_scorer if cohort.classes else _number_scorer)(cohort.targets, outputs)
    people, weights = cohort.people, cohort.weights
    scores = scorer(weights)

    # Resampling within classes keeps every class present.
    strata = cohort.strata if cohort.classes else np.zeros(people.max() + 1)
    groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    rng, samples = np.random.default_rng(seed), []
    for _ in range(_RESAMPLES):
        drawn = np.concatenate([rng.choice(group, len(group)) for group in groups])
        samples.append(list(scorer(weights * np.bincount(drawn, minlength=len(strata))[people]).values()))
    intervals = dict(zip(scores, np.quantile(samples, [_TAIL, 1 - _TAIL], axis=0).T.tolist(), strict=True))
    if cohort.classes:
        intervals |= _intervals_at_the_ends(scores, head_counts(cohort))
    return scores | {"intervals": intervals}


def positive_classes(count: int) -> list[int]:
    """Of two classes the second is the positive one. Of more each is in turn, and the scores are means."""
    return [1] if count == 2 else list(range(count))


def _number_scorer(targets: np.ndarray, outputs: np.ndarray) -> Scorer:
    errors = np.abs(outputs[:, 0] - targets)
    return lambda weights: {"test_mae": float(np.average(errors, weights=weights))}


def _class_scorer(targets: np.ndarray, outputs: np.ndarray) -> Scorer:
    positives = positive_classes(outputs.shape[1])
    ranks = [np.unique(values, return_inverse=True)[1] for values in outputs.T]

    def scorer(weights: np.ndarray) -> dict[str, float]:
        table = confusion(targets, outputs, weights)
        right, actual, predicted = table.diagonal(), table.sum(axis=1), table.sum(axis=0)
        recall, specificity = right / actual, 1 - (predicted - right) / (actual.sum() - actual)
        scores = accuracies(table) | {
            "test_sensitivity": recall[positives].mean(),
            "test_specificity": specificity[positives].mean(),
            "test_auc": np.mean([_auc(ranks[each], targets == each, weights) for each in positives]),
        }
        return {name: round(float(value), 12) for name, value in scores.items()}

    return scorer


def _auc(ranks: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """The chance that a positive outranks a negative, with half for a tie. The ranks are sorted only once."""
    weight_by_rank = functools.partial(np.bincount, ranks)
    positive, negative = weight_by_rank(weights * is_positive), weight_by_rank(weights * ~is_positive)
    return positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())


def _intervals_at_the_ends(scores: dict[str, float], counts: np.ndarray) -> dict[str, list[float]]:
    """Every resample of a perfect score is perfect. The exact binomial bound says how little that proves."""
    sizes = {"test_accuracy": counts.sum()}
    if len(counts) == 2:
        sizes |= {"test_specificity": counts[0], "test_sensitivity": counts[1]}
    bounds = {name: float(_TAIL ** (1 / sizes.get(name, counts.min()))) for name in scores}
    return {
        name: [bounds[name], 1.0] if value else [0.0, 1 - bounds[name]]
        for name, value in scores.items()
        if value in (0, 1)
    }
