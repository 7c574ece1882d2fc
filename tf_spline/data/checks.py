"""Validation of the NumPy arrays that graphs are made of."""

import numpy as np
from numpy.typing import ArrayLike

MAX_NODES = 2**31 - 1  # Node ids are int32.
# How much float32 may change an edge, relative to its length: if centring would avoid it, and otherwise.
_MAX_AVOIDABLE_ERROR, _MAX_ERROR = 1e-3, 0.05
_SAMPLED_EDGES = 1024


def numbers(name: str, value: ArrayLike) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"`{name}` must be a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(
            f"`{name}` must be a dense array of numbers. "
            f"Received a {type(value).__name__} of dtype {array.dtype}."
        )
    return array


def node_ids(name: str, value: ArrayLike, width: int, num_nodes: int | None = None) -> np.ndarray:
    """Returns `value` as int32 rows of `width` node ids, or raises a `ValueError` that says what is wrong."""
    ids = numbers(name, value)
    if ids.shape in ((0,), (0, width)):
        return np.zeros((0, width), np.int32)
    if ids.ndim != 2 or ids.shape[1] != width:
        hint = " Transpose it." if ids.ndim == 2 and len(ids) == width else ""
        raise ValueError(f"`{name}` must have shape [count, {width}]. Received shape {ids.shape}.{hint}")
    if ids.dtype.kind not in "iu":
        raise ValueError(f"`{name}` must hold integers. Received dtype {ids.dtype}.")
    limit = MAX_NODES if num_nodes is None else num_nodes
    if ids.min() < 0 or ids.max() >= limit:
        row = np.argmax(((ids < 0) | (ids >= limit)).any(axis=1))
        raise ValueError(f"Node ids must be in [0, {limit}). Received {name}[{row}] = {ids[row].tolist()}.")
    return ids.astype(np.int32, copy=False)


def check_finite(name: str, array: np.ndarray, mask: np.ndarray | None = None) -> None:
    """Raises a `ValueError` that quotes the first NaN or infinity, of those that `mask` selects."""
    finite = np.isfinite(array)
    if mask is not None:
        finite[~mask] = True
    if not finite.all():
        index = tuple(np.argwhere(~finite)[0].tolist())
        raise ValueError(f"`{name}` must be finite. Received {name}{list(index) or ''} = {array[index]}.")


def check_rounding(given: np.ndarray, edges: np.ndarray, has_pseudo: bool) -> None:
    """Rejects positions if rounding them to float32 would distort a tenth of the edges."""
    if np.can_cast(given.dtype, np.float32) or len(given) < 2:
        return
    pairs = edges if len(edges) else np.arange(len(given) - 1)[:, None] + np.arange(2)
    ends = given[pairs[:: len(pairs) // _SAMPLED_EDGES + 1].T].astype(np.longdouble)  # Exact for any int64.
    offsets = ends[0] - ends[1]
    lengths = np.abs(offsets).max(axis=1, initial=0)
    if not lengths.any():
        return
    lengths = np.maximum(lengths, np.median(lengths[lengths > 0]))  # Unusually short edges may collapse.
    if not len(edges):  # Neighbours on a surface are this much closer than arbitrary pairs.
        lengths /= np.sqrt(len(given))

    def error(ends: np.ndarray) -> float:
        errors = np.abs(np.subtract(*ends.astype(np.float32)) - offsets).max(axis=1) / lengths
        return float(np.sort(errors)[len(errors) * 9 // 10])

    if (as_given := error(ends)) <= _MAX_AVOIDABLE_ERROR:
        return
    centre = np.median(ends[0], axis=0)
    shift_helps = error(ends - centre) < as_given / 10
    if shift_helps or (as_given > _MAX_ERROR and not has_pseudo):
        remedy = (
            f"They lie near {centre.astype(float).tolist()}: subtract an offset, as in "
            "`positions - positions.mean(axis=0)`."
            if shift_helps
            else "The graph is too large for its edges: split it, or give it `pseudo`."
        )
        raise ValueError(
            f"Rounding `positions` to float32 would change edges by {as_given:.1%} of their length. {remedy}"
        )
