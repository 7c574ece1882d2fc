"""One graph in memory, checked once, when it is made."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

MAX_NODES = 2**31 - 1  # Node ids are int32.
# How much float32 may change an edge, as a share of its length: if a shift would avoid it, and otherwise.
_MAX_AVOIDABLE_ERROR, _MAX_ERROR = 1e-3, 0.05
_SAMPLED_EDGES = 1024


class Graph:
    """A graph with its features and, for training, its labels.

    Example:

    >>> graph = tf_spline.Graph([[0, 1], [1, 2]], positions=[[0, 0], [1, 0], [1, 1]], label=7)
    >>> graph.num_nodes, graph.num_edges
    (3, 2)

    Args:
        edges: `[E, 2]` integers, rows `(source, target)`. List an undirected edge both ways.
        x: `[N, C]` node features.
        positions: `[N, P]` node positions.
        pseudo: `[E, D]` pseudo-coordinates, if the model does not compute its own.
        label: a number or an array that describes the whole graph.
        node_labels: `[N, ...]`, a number or an array for each node.
        mask: `[N]` booleans: the nodes whose labels count. The others' may be anything, such as -1 or NaN.

    The arguments become NumPy attributes of the same names, real numbers as float32. Without any
    per-node array, the graph has as many nodes as its largest id needs.

    Raises:
        ValueError: for ids out of range, lengths that disagree, values that are not finite, and positions
            whose edges float32 would distort, as it does those of surveyed coordinates.
    """

    def __init__(
        self,
        edges: ArrayLike,
        x: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        pseudo: ArrayLike | None = None,
        label: ArrayLike | None = None,
        node_labels: ArrayLike | None = None,
        mask: ArrayLike | None = None,
    ) -> None:
        if label is not None and node_labels is not None:
            raise ValueError("A graph has either `label` or `node_labels`. Received both.")
        if mask is not None and node_labels is None:
            raise ValueError("`mask` selects among `node_labels`. Received a mask without node_labels.")

        def optional(convert: Callable, name: str, value: ArrayLike | None) -> np.ndarray | None:
            return None if value is None else convert(name, numbers(name, value))

        self.x = optional(_matrix, "x", x)
        self.positions = optional(_matrix, "positions", positions)
        self.pseudo = optional(_matrix, "pseudo", pseudo)
        self.label = optional(_labels, "label", label)
        self.node_labels = optional(_labels, "node_labels", node_labels)
        self.mask = optional(_mask, "mask", mask)

        num_nodes = self._count_node_rows()
        self.edges = node_ids("edges", edges, width=2, num_nodes=num_nodes)
        self.num_nodes = int(self.edges.max(initial=-1)) + 1 if num_nodes is None else num_nodes
        self.num_edges = len(self.edges)

        if self.pseudo is not None and len(self.pseudo) != self.num_edges:
            raise ValueError(
                f"`pseudo` needs a row for each of the {self.num_edges} edges. "
                f"Received shape {self.pseudo.shape}."
            )
        if self.positions is not None:
            _check_rounding(np.asarray(positions), self.edges, has_pseudo=self.pseudo is not None)
        if self.label is not None:
            check_finite("label", self.label)
        if self.node_labels is not None:
            check_finite("node_labels", self.node_labels, self.mask)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays that this graph has, by argument name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def replace(self, **changes: ArrayLike | None) -> "Graph":
        """Returns a graph with some arguments changed, as in `graph.replace(mask=test_mask)`."""
        arguments: dict = self.arrays() | changes
        return Graph(**arguments)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={list(array.shape)}" for name, array in self.arrays().items())
        return f"Graph({shapes})"

    def _count_node_rows(self) -> int | None:
        if self.node_labels is not None and self.node_labels.ndim == 0:
            raise ValueError(f"`node_labels` needs a row for each node. Received: {self.node_labels}")
        per_node = ("x", "positions", "node_labels", "mask")
        rows = {name: len(array) for name, array in self.arrays().items() if name in per_node}
        if len(set(rows.values())) > 1:
            raise ValueError(f"Each per-node array needs one row per node. Received these lengths: {rows}")
        return next(iter(rows.values()), None)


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


def _matrix(name: str, array: np.ndarray) -> np.ndarray:
    if array.ndim != 2:
        hint = f" For one column, pass {name}[:, None]." if array.ndim == 1 else ""
        raise ValueError(f"`{name}` must have two axes. Received shape {array.shape}.{hint}")
    array = array.astype(np.float32, copy=False)
    check_finite(name, array)
    return array


def _check_rounding(given: np.ndarray, edges: np.ndarray, has_pseudo: bool) -> None:
    """Refuses positions if float32 distorts a tenth of the edges."""
    if np.can_cast(given.dtype, np.float32) or len(given) < 2:
        return
    pairs = edges if len(edges) else np.arange(len(given) - 1)[:, None] + np.arange(2)
    ends = given[pairs[:: len(pairs) // _SAMPLED_EDGES + 1].T].astype(np.longdouble)  # It holds any int64.
    offsets = ends[0] - ends[1]
    lengths = np.abs(offsets).max(axis=1, initial=0)
    if not lengths.any():
        return
    lengths = np.maximum(lengths, np.median(lengths[lengths > 0]))  # Far shorter edges may vanish.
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


def _labels(name: str, array: np.ndarray) -> np.ndarray:
    return array.astype(np.float32 if array.dtype.kind == "f" else np.int64, copy=False)


def _mask(name: str, array: np.ndarray) -> np.ndarray:
    if array.ndim != 1 or not np.array_equal(array, array.astype(bool)):
        raise ValueError(
            f"`{name}` must hold one boolean per node, not node ids or weights. "
            f"Received: {np.array2string(array, threshold=6)}"
        )
    return array.astype(bool, copy=False)


def check_finite(name: str, array: np.ndarray, mask: np.ndarray | None = None) -> None:
    finite = np.isfinite(array)
    if mask is not None:
        finite[~mask] = True
    if not finite.all():
        index = tuple(np.argwhere(~finite)[0].tolist())
        raise ValueError(f"`{name}` must be finite. Received {name}{list(index) or ''} = {array[index]}.")
