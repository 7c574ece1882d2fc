import numpy as np
import pytest

import tf_spline
from tf_spline import Graph

EDGES = [[0, 1], [1, 2], [2, 0]]
X = np.ones((3, 2))


def test_arrays_get_the_types_that_models_take():
    graph = Graph(np.array(EDGES, np.uint8), x=X, node_labels=[True, False, True], mask=[1, 0, 1])
    dtypes = {name: array.dtype.name for name, array in graph.arrays().items()}
    assert dtypes == {"edges": "int32", "x": "float32", "node_labels": "int64", "mask": "bool"}


@pytest.mark.parametrize(
    ("graph", "nodes", "edges"),
    [
        (Graph([]), 0, 0),
        (Graph([[0, 4]]), 5, 1),
        (Graph([], x=X), 3, 0),
        (Graph([[0, 1]], positions=X), 3, 1),
    ],
)
def test_sizes(graph, nodes, edges):
    assert (graph.num_nodes, graph.num_edges, graph.edges.shape) == (nodes, edges, (edges, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": np.transpose(EDGES)}, r"shape \(2, 3\)\. Transpose"),
        ({"edges": [[0.0, 1.5]]}, "integers. Received dtype float64"),
        ({"edges": [[0, 1], [2]]}, "`edges` must be a rectangular"),
        ({"edges": [[0, 1], [1, -1]]}, r"edges\[1\] = \[1, -1\]"),
        ({"edges": [[0, 2**32]]}, r"edges\[0\] = \[0, 4294967296\]"),
        ({"x": X[:2]}, r"\[0, 2\)\. Received edges\[1\] = \[1, 2\]"),
        ({"x": [1, 2, 3]}, r"x\[:, None\]"),
        ({"x": X, "positions": np.ones((4, 2))}, "'x': 3, 'positions': 4"),
        ({"positions": [[0, 0], [0, np.nan], [1, 1]]}, r"positions\[1, 1\] = nan"),
        ({"pseudo": np.zeros((2, 1))}, "each of the 3 edges"),
        ({"label": "cat"}, "array of numbers"),
        ({"label": np.inf}, "label = inf"),
        ({"label": 1, "node_labels": [0, 1, 2]}, "either"),
        ({"node_labels": 1}, "a row for each node"),
        ({"node_labels": [0, np.nan, 2], "mask": [0, 1, 1]}, r"node_labels\[1\] = nan"),
        ({"mask": [1, 1, 0]}, "without node_labels"),
        ({"node_labels": [0, 1, 2], "mask": [0, 1, 2]}, "not node ids"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(**{"edges": EDGES} | arguments)


def test_replace_checks_anew_and_leaves_the_original():
    graph = Graph(EDGES, x=X, node_labels=[0, 1, 2])
    assert graph.replace(mask=[1, 0, 0]).mask.tolist() == [True, False, False]
    assert graph.mask is None
    with pytest.raises(ValueError, match="one row per node"):
        graph.replace(mask=[1, 0])


def test_edges_from_faces_lists_each_side_once_each_way():
    faces = np.random.default_rng(0).integers(0, 30, (100, 3))
    expected = {(a, b) for face in faces.tolist() for a in face for b in face if a != b}
    edges = tf_spline.data.edges_from_faces(faces)
    assert edges.dtype == np.int32
    assert list(map(tuple, edges.tolist())) == sorted(expected, key=lambda edge: edge[::-1])
    assert tf_spline.data.edges_from_faces([]).shape == (0, 2)
    with pytest.raises(ValueError, match=r"`faces` must have shape \[count, 3\]"):
        tf_spline.data.edges_from_faces([[0, 1, 2, 3]])
