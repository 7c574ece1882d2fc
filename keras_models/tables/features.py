"""Turns columns into a model's inputs, by encodings that are fitted on training rows and stored as JSON."""

import collections
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

import numpy as np

from keras_models.tables.numbers import Missing, canonical, check_missing_codes, read_numbers, without_missing
from keras_models.tables.sheet import Column

Values = np.ndarray | list[str]  # A parsed column: numbers with NaN, or categories with "" for a missing one.
Encoding = dict[str, Any]

_MAX_CATEGORIES, _MAX_COORDINATE_CATEGORIES = 256, 16
_QUANTILES = np.linspace(0, 1, 5)
_MIN_NUMBERED_ROWS = 20  # With so many, a column that counts up by 1 is taken for the row number.
_ID_TITLE = re.compile(r"(?i:(.*[\W_])?(id|uuid|idx)|index|unnamed: \d+)|.*[a-z]I[dD]")


def is_id_title(title: str) -> bool:
    """
    >>> [is_id_title(title) for title in ("paper_id", "userId", "Unnamed: 0", "valid")]
    [True, True, True, False]
    """
    return bool(_ID_TITLE.fullmatch(title))


def read_features(
    columns: Iterable[Column], categorical: Container[Column], missing: Missing
) -> dict[str, Values]:
    """Parses columns by title. Row numbers and unique ids are left out, and ids that recur are categories."""
    features = {}
    for column in columns:
        ids = list(filter(None, column.values)) if is_id_title(column.title) else []
        if ids and len(set(ids)) == len(ids):
            continue
        values = read_values(column, False if ids or column in categorical else None, missing)
        if isinstance(values, np.ndarray):
            if len(values) >= _MIN_NUMBERED_ROWS and values[0] in (0, 1) and (np.diff(values) == 1).all():
                continue
            check_missing_codes(column, values, missing)
        features[column.title] = values
    return features


def read_values(column: Column, is_number: bool | None, missing: Missing) -> Values:
    """Parses numbers or categories. If `is_number` is `None`, most of the column's values decide."""
    column = without_missing(column, missing)
    advice = "Correct it, or declare it with --missing" + ("." if is_number else ", or use --categorical.")
    if is_number is not False and (numbers := read_numbers(column, advice, bool(is_number))) is not None:
        return numbers
    categories = {cell: str(canonical(cell)) for cell in set(column.values)}
    return [categories[cell] for cell in column.values]


def fit_features(columns: Mapping[str, Values], rows: np.ndarray) -> dict[str, Encoding]:
    """Returns an encoding for each column that has usable values in these rows.

    Numbers are standardised. If most are 0, as with word counts, they are only scaled, since standardising
    would inflate the rarest. Categories are one-hot.
    """
    encodings: dict[str, Encoding] = {}
    for title, values in columns.items():
        if isinstance(values, list):
            if categories := _categories(values, rows, _MAX_CATEGORIES):
                encodings[title] = {"categories": categories}
        elif len(present := values[rows][~np.isnan(values[rows])]):
            is_sparse = 2 * np.count_nonzero(present) <= len(present)
            mean = 0.0 if is_sparse else float(np.mean(present))
            spread = present[present != 0] if is_sparse else present - mean
            scale = float(np.sqrt(np.mean(spread**2))) if np.ptp(present) else abs(mean) or 1.0
            encodings[title] = {"mean": mean, "scale": scale, "missing_indicator": len(present) < len(rows)}
    return encodings


def encode_features(values: Values, encoding: Encoding) -> np.ndarray:
    """Returns `[rows, channels]`. A missing number, or a missing or unseen category, becomes zeros."""
    if isinstance(values, list):
        return _indices(values, encoding)[:, None] == np.arange(len(encoding["categories"]))
    is_missing = np.isnan(values)
    scaled = np.where(is_missing, 0, (values - encoding["mean"]) / encoding["scale"])
    return np.stack([scaled, is_missing] if encoding["missing_indicator"] else [scaled], 1, dtype=np.float32)


def fit_coordinates(columns: Mapping[str, Values], rows: np.ndarray) -> dict[str, Encoding]:
    """Like `fit_features`, for the pseudo-coordinates of a linear spline with `size` control points.

    These lie at the quantiles of numbers. Each category has its own, and all others share the first.
    """
    encodings: dict[str, Encoding] = {}
    for title, values in columns.items():
        if isinstance(values, list):
            categories = _categories(values, rows, _MAX_COORDINATE_CATEGORIES)
            if len(categories) > 1:
                encodings[title] = {"categories": categories, "size": len(categories) + 1}
        elif len(present := values[rows][~np.isnan(values[rows])]) and np.ptp(present):
            knots = np.unique(np.quantile(present, _QUANTILES)).tolist()
            encodings[title] = {"knots": knots, "median": float(np.median(present)), "size": len(knots)}
    return encodings


def encode_coordinate(values: Values, encoding: Encoding) -> np.ndarray:
    """Returns `[rows]` values from 0 to 1. A missing number counts as the median."""
    points = np.linspace(0, 1, encoding["size"])
    if isinstance(values, list):
        return points[_indices(values, encoding) + 1]
    return np.interp(np.nan_to_num(values, nan=encoding["median"]), encoding["knots"], points)


def _categories(values: list[str], rows: np.ndarray, limit: int) -> list[str]:
    """The commonest ones. A value that occurs once, such as a name, would act as an id."""
    counts = collections.Counter(filter(None, map(values.__getitem__, rows.tolist())))
    return sorted(value for value, count in counts.most_common(limit) if count > 1)


def _indices(values: list[str], encoding: Encoding) -> np.ndarray:
    """-1 stands for a value that is not among the categories."""
    indices = {category: index for index, category in enumerate(encoding["categories"])}
    return np.array([indices.get(value, -1) for value in values], int)
