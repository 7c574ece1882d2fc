"""Applies a network to several views of a shape, and carries the result back to its vertices or faces."""

from collections.abc import Callable

import keras
import numpy as np
from scipy import sparse, special
from scipy.spatial import KDTree

from keras_models.datasets.surfaces import Pool, element_positions, point_pool
from keras_models.recipes.surfaces import views
from tf_spline.io import Shape
from tf_spline.layers import FarthestPointSample

Predictions = tuple[np.ndarray, np.ndarray]  # Classes, and their probabilities.

_VIEWS = 8
_NEIGHBORS = 3
_SMOOTHING = 0.01  # Added to distances, in units of the shape's radius, so that no one point decides.
_PROBABILITIES_PER_CHUNK = 2_000_000


def most_likely(probabilities: np.ndarray) -> Predictions:
    return probabilities.argmax(axis=1), probabilities.max(axis=1)


def shape_probabilities(model: keras.Model, shape: Shape) -> np.ndarray:
    """Returns `[classes]` for a `shape_classifier`."""
    _, _, logits = _apply(model, shape)
    return special.softmax(logits.astype(np.float64), axis=1).mean(axis=0)


def element_predictions(
    model: keras.Model,
    shape: Shape,
    per_face: bool = False,
    refine: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None,
    decode: Callable[[np.ndarray], Predictions] = most_likely,
) -> Predictions:
    """Returns a `shape_segmenter`'s prediction for each vertex, or each of the file's faces.

    Args:
        refine: from the points of the surface and their probabilities to better probabilities.
        decode: from the probabilities of some elements, `[rows, classes]`, to their predictions.
    """
    pool, rows, logits = _apply(model, shape)
    seen, index, counts = np.unique(rows.ravel(), return_inverse=True, return_counts=True)
    mean_over_views = sparse.csr_array((1 / counts[index], (index, np.arange(len(index)))), dtype=np.float32)
    at_points, tree = mean_over_views @ special.softmax(logits, axis=1), KDTree(pool.points[seen])
    if refine:
        at_points = refine(pool.points[seen], at_points)

    positions, chunks = pool.normalize(element_positions(shape, per_face)), []
    step = max(_PROBABILITIES_PER_CHUNK // logits.shape[1], 1)
    for start in range(0, len(positions), step):
        distances, neighbors = tree.query(positions[start : start + step], _NEIGHBORS)
        weights = (distances + _SMOOTHING) ** -2
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
        chunks.append(decode(np.einsum("nk,nkc->nc", weights, at_points[neighbors])))
    classes, probabilities = map(np.concatenate, zip(*chunks, strict=True))
    return classes, probabilities


def _apply(model: keras.Model, shape: Shape) -> tuple[Pool, np.ndarray, np.ndarray]:
    """Returns the shape's pool, the rows of each view, and the logits of all views."""
    [points] = (layer.count for layer in model.layers if isinstance(layer, FarthestPointSample))
    pool = point_pool(shape, views.pool_size(points))
    rows = views.fixed_views(pool.points, points, _VIEWS)
    positions = pool.points[rows.ravel()].astype(np.float32)
    logits = model.predict_on_batch(
        {"positions": positions, "node_counts": np.full(_VIEWS, rows.shape[1], np.int32)}
    )
    if not np.isfinite(logits).all():
        raise ValueError("The model's output is not finite.")
    return pool, rows, logits.astype(np.float32)  # SciPy takes no half precision.
