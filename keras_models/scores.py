"""Scores for every task on users' own data, beside those of a constant prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import log_softmax

_MAX_MATRIX_CLASSES = 20  # A printed matrix of more would not fit a terminal.


def confusion(targets: np.ndarray, outputs: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The count or weight of each true class, by row, that goes to each predicted class, by column."""
    size = outputs.shape[1]
    return np.bincount(targets * size + outputs.argmax(axis=1), weights, size * size).reshape(size, size)


def accuracies(table: np.ndarray, side: str = "test") -> dict[str, float]:
    """The accuracy of a confusion matrix, and the mean recall of the classes that occur in it."""
    right, actual = table.diagonal(), table.sum(axis=1)
    return {
        f"{side}_accuracy": float(right.sum() / actual.sum()),
        f"{side}_balanced_accuracy": float(np.mean(right[actual > 0] / actual[actual > 0])),
    }


def majority_share(table: np.ndarray) -> float:
    """The accuracy of always predicting the largest class of a confusion matrix."""
    return float(table.sum(axis=1).max() / table.sum())


def class_scores(labels: np.ndarray, logits: np.ndarray, side: str = "test") -> dict[str, Any]:
    """Returns the entries of metrics.json. The test side adds its confusion matrix and majority share."""
    if not np.isfinite(logits).all():
        raise ValueError(f"The model's output on the {side} set is not finite.")
    table = confusion(labels, logits)
    loss = -log_softmax(logits.astype(np.float64), axis=1)[np.arange(len(labels)), labels].mean()
    scores: dict[str, Any] = accuracies(table, side) | {f"{side}_loss": float(loss)}
    if side == "test":
        scores |= {"majority_share": majority_share(table), "confusion_matrix": table.tolist()}
    return scores


def per_class_scores(table: Sequence[Sequence[float]], classes: Sequence[str]) -> dict[str, dict[str, float]]:
    """Each class's precision, recall, F1 score and count, from a confusion matrix. 0/0 counts as 0."""
    right, actual, predicted = np.diagonal(table), np.sum(table, axis=1), np.sum(table, axis=0)
    totals = {"precision": predicted, "recall": actual, "f1": (actual + predicted) / 2}
    return {
        name: {score: float(right[n] / (total[n] or 1)) for score, total in totals.items()}
        | {"count": actual[n].item()}
        for n, name in enumerate(classes)
    }


def number_scores(targets: np.ndarray, predicted: np.ndarray, side: str = "test") -> dict[str, Any]:
    """Like `class_scores`, for regression. The test side adds the MAE of always predicting its median."""
    squared_error, variance = float(np.mean((predicted - targets) ** 2)), float(np.var(targets))
    scores = {f"{side}_mae": float(np.abs(predicted - targets).mean()), f"{side}_rmse": squared_error**0.5}
    if side == "test":
        scores["median_mae"] = float(np.abs(targets - np.median(targets)).mean())
    return scores | {f"{side}_r2": 1 - squared_error / variance if variance else None}


def confusion_lines(table: Sequence[Sequence[float]], classes: Sequence[str]) -> list[str]:
    """A confusion matrix as aligned text, with a row for each true class."""
    rows = [["", *classes]]
    rows += [[name, *(f"{round(n, 1):.12g}" for n in row)] for name, row in zip(classes, table, strict=True)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.rjust, row, widths)) for row in rows]


def report(scores: dict[str, Any], classes: Sequence[str]) -> str:
    """The test's `class_scores` as text."""
    table = scores["confusion_matrix"]
    if len(classes) <= _MAX_MATRIX_CLASSES:
        lines = ["Confusion matrix, with a row per true class:", *confusion_lines(table, classes)]
    else:
        lines = [f"{name}: {table[n][n]:,} of {sum(table[n]):,} right" for n, name in enumerate(classes)]
    lines += [
        f"Test accuracy: {scores['test_accuracy']:.2%} (majority class: {scores['majority_share']:.2%})",
        f"Balanced accuracy: {scores['test_balanced_accuracy']:.2%} (chance: {1 / len(classes):.2%})",
    ]
    return "\n".join(lines)


def segmentation_scores(table: np.ndarray, classes: Sequence[int], side: str = "test") -> dict[str, Any]:
    """Returns the entries of metrics.json. The mean IoU is over the classes that are present or predicted."""
    unions = table.sum(axis=0) + table.sum(axis=1) - table.diagonal()
    ious = table.diagonal() / np.maximum(unions, 1)
    scores: dict[str, Any] = accuracies(table, side) | {f"{side}_miou": float(ious[unions > 0].mean())}
    if side == "test":
        per_class = per_class_scores(table.tolist(), list(map(str, classes)))
        scores["per_class"] = {
            name: each | {"iou": float(iou)}
            for (name, each), iou in zip(per_class.items(), ious, strict=True)
        }
        scores |= {"majority_share": majority_share(table), "confusion_matrix": table.tolist()}
    return scores


def segmentation_report(scores: dict[str, Any]) -> str:
    """The test's `segmentation_scores` as text."""
    lines = [f"{'Label':>10}{'Count':>12}{'Recall':>11}{'Precision':>11}{'IoU':>11}"]
    for name, each in scores["per_class"].items():
        shares = "".join(f"{each[score]:>11.2%}" for score in ("recall", "precision", "iou"))
        lines.append(f"{name:>10}{each['count']:>12,}{shares}")
    lines += [
        f"Test accuracy: {scores['test_accuracy']:.2%} (majority class: {scores['majority_share']:.2%})",
        f"Mean IoU: {scores['test_miou']:.2%}",
    ]
    return "\n".join(lines)
