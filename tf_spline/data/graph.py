"""One graph in memory, validated when it is constructed."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import check_finite, check_rounding, node_ids, numbers
from tf_spline.data.edges import edges_from_faces
from tf_spline.data.events import event_rows
from tf_spline.data.tasks import Labels, Task, as_labels, as_masks, check_tasks, find_tasks

# The inputs of a model, and what each has a row for.
INPUT_ROWS = {
    "edges": "edge",
    "node_counts": "graph",
    "x": "node",
    "positions": "node",
    "pseudo": "edge",
    "faces": "face",
    "node_weights": "node",
    "edge_features": "edge",
    "context": "graph",
    "events": "node",
}
ID_INPUTS = ("edges", "faces")  # They hold node ids, which a batch shifts.
_LABELS = ("label", "node_labels", "mask")


class Graph:
    """A graph, mesh or point cloud with its features and, for training, its labels.

    Example:

    >>> graph = tf_spline.Graph([[0, 1], [1, 2]], positions=[[0, 0], [1, 0], [1, 1]], label=7)
    >>> graph.num_nodes, graph.num_edges
    (3, 2)
    >>> tf_spline.Graph(faces=[[0, 1, 2]], positions=np.eye(3), label={"kind": 2, "age": np.nan}).num_edges
    6

    The arguments become NumPy attributes of the same names, real numbers as float32. Without any
    per-node array, the graph has as many nodes as its largest id needs.

    Args:
        edges: `[E, 2]` integers, rows `(source, target)`. List an undirected edge both ways. By default
            they are the sides of `faces`. With neither, the graph is a point cloud: its `edges` are empty,
            and its batches have none.
        x: `[N, C]` node features.
        positions: `[N, P]` node positions.
        pseudo: `[E, D]` pseudo-coordinates, if the model does not compute its own.
        label: a number or an array that describes the whole graph, or a dict of them by task. A label that
            is NaN or None is missing, as is a task that only other graphs have.
        node_labels: `[N, ...]`, a number or an array for each node, or a dict of them by task. A node's label
            is missing if it is NaN.
        mask: `[N]` booleans, or a dict of them by task: the nodes whose labels count. The labels of other
            nodes may be anything, such as -1.
        faces: `[F, 3]` integers, the nodes of each triangle.
        node_weights: `[N]` non-negative numbers, such as vertex areas, for layers that weight their means.
        edge_features: `[E, C]` edge features.
        context: `[C]` features of the whole graph, such as an age.
        events: a recording, for a model that builds its edges with `EventGraph`. It is kept as the int64 rows
            that `event_rows` gives.

    Raises:
        ValueError: for ids out of range, lengths that disagree, values that are not finite, and positions
            whose edges float32 would distort, such as surveyed coordinates.
    """

    def __init__(
        self,
        edges: ArrayLike | None = None,
        x: ArrayLike | None = None,
        positions: ArrayLike | None = None,
        pseudo: ArrayLike | None = None,
        label: Labels | None = None,
        node_labels: Labels | None = None,
        mask: Labels | None = None,
        faces: ArrayLike | None = None,
        node_weights: ArrayLike | None = None,
        edge_features: ArrayLike | None = None,
        context: ArrayLike | None = None,
        events: Any = None,
    ) -> None:
        self.x = _floats("x", x, ndim=2)
        self.positions = _floats("positions", positions, ndim=2)
        self.pseudo = _floats("pseudo", pseudo, ndim=2)
        self.node_weights = _floats("node_weights", node_weights, ndim=1)
        self.edge_features = _floats("edge_features", edge_features, ndim=2)
        self.context = _floats("context", context, ndim=1)
        self.events = None if events is None else event_rows(events)
        self.label = as_labels("label", label)
        self.node_labels = as_labels("node_labels", node_labels)
        self.mask = as_masks(mask)

        num_nodes = self._count_node_rows()
        self.faces = None if faces is None else node_ids("faces", faces, width=3, num_nodes=num_nodes)
        self._edges_given = edges is not None
        if edges is None:
            edges = [] if self.faces is None else edges_from_faces(self.faces)
        self.edges = node_ids("edges", edges, width=2, num_nodes=num_nodes)
        if num_nodes is None:
            num_nodes = 1 + max(int(ids.max(initial=-1)) for ids in self._flattened(*ID_INPUTS).values())
        self.num_nodes, self.num_edges = num_nodes, len(self.edges)

        for name, array in self._flattened("pseudo", "edge_features").items():
            if len(array) != self.num_edges:
                raise ValueError(
                    f"`{name}` needs a row for each of the {self.num_edges} edges. "
                    f"Received shape {array.shape}."
                )
        if self.node_weights is not None and self.node_weights.min(initial=0) < 0:
            node = self.node_weights.argmin()
            raise ValueError(
                f"`node_weights` must not be negative. Received node_weights[{node}] = "
                f"{self.node_weights[node]}."
            )
        if self.positions is not None:
            check_rounding(np.asarray(positions), self.edges, has_pseudo=self.pseudo is not None)
        check_tasks(self.label, self.node_labels, self.mask)

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns the arrays that this graph has, by argument name, and a task's as in `label['age']`."""
        return self._flattened(*(name for name in vars(self) if name != "edges" or self._has_edges))

    def inputs(self) -> dict[str, np.ndarray]:
        """Returns a model's inputs for a batch of this graph alone, without copying its arrays."""
        inputs = {name: getattr(self, name, None) for name in INPUT_ROWS} | {
            "edges": self.edges if self._has_edges else None,
            "node_counts": np.array([self.num_nodes], np.int32),
            "context": None if self.context is None else self.context[None],
        }
        return {name: array for name, array in inputs.items() if array is not None}

    def tasks(self) -> dict[str, Task]:
        """Returns the labels by task. Labels that are not in a dict have their argument's name."""
        return find_tasks(self.label, self.node_labels, self.mask)

    def replace(self, **changes: Any) -> "Graph":
        """Returns a graph with some arguments changed, as in `graph.replace(mask=test_mask)`."""
        arguments = {name: value for name, value in vars(self).items() if name in (*INPUT_ROWS, *_LABELS)}
        return Graph(**arguments | {"edges": self.edges if self._edges_given else None} | changes)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name}={list(array.shape)}" for name, array in self.arrays().items())
        return f"Graph({shapes})"

    @property
    def _has_edges(self) -> bool:
        return self._edges_given or self.faces is not None

    def _flattened(self, *names: str) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for name in names:
            if isinstance(value := getattr(self, name), dict):
                arrays |= {f"{name}[{task!r}]": array for task, array in value.items()}
            elif isinstance(value, np.ndarray):
                arrays[name] = value
        return arrays

    def _count_node_rows(self) -> int | None:
        per_node = self._flattened("x", "positions", "node_weights", "events", "node_labels", "mask")
        rows = {name: len(array) for name, array in per_node.items()}
        if len(set(rows.values())) > 1:
            raise ValueError(f"Each per-node array needs one row per node. Received these lengths: {rows}")
        return next(iter(rows.values()), None)


def _floats(name: str, value: ArrayLike | None, ndim: int) -> np.ndarray | None:
    if value is None:
        return None
    array = numbers(name, value)
    if array.ndim != ndim:
        hints = {(1, 2): f" For one column, pass {name}[:, None].", (0, 1): " Put one number in a list."}
        axes, hint = "one axis" if ndim == 1 else "two axes", hints.get((array.ndim, ndim), "")
        raise ValueError(f"`{name}` must have {axes}. Received shape {array.shape}.{hint}")
    array = array.astype(np.float32, copy=False)
    check_finite(name, array)
    return array
