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
        (Graph(positions=X), 3, 0),
        (Graph(faces=[[0, 1, 3]]), 4, 6),
        (Graph([], faces=[[0, 1, 3]]), 4, 0),
        (Graph(faces=[[0, 1, 3]]).replace(faces=[[0, 1, 2], [2, 1, 4]]), 5, 10),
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
        ({"label": [1, np.nan]}, r"label\[1\] = nan.*a task each"),
        ({"label": {"a": 1}, "node_labels": {"a": [0, 1, 2]}}, r"Both have \['a'\]"),
        ({"label": {0: 1}}, "task names, as strings"),
        ({"label": {"a": "cat"}}, r"label\['a'\]` must be a dense array"),
        ({"node_labels": {"a": [0, 1, 2], "b": [0, 1]}}, "one row per node"),
        ({"node_labels": {"a": [0, 1, 2]}, "mask": {"b": [0, 1, 1]}}, r"tasks among \['a'\]"),
        ({"x": X, "faces": [[0, 1, 3]]}, r"faces\[0\] = \[0, 1, 3\]"),
        ({"node_weights": [1, -2, 1]}, r"node_weights\[1\] = -2"),
        ({"node_weights": X}, "one axis"),
        ({"edge_features": X[:2]}, "each of the 3 edges"),
        ({"context": 70}, "in a list"),
        ({"context": [np.nan]}, r"context\[0\] = nan"),
        ({"node_labels": 1}, "a row for each node"),
        ({"node_labels": [0, np.nan, 2], "mask": [0, 1, 1]}, r"node_labels\[1\] = nan"),
        ({"mask": [1, 1, 0]}, "without node_labels"),
        ({"node_labels": [0, 1, 2], "mask": [0, 1, 2]}, "not node ids"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(**{"edges": EDGES} | arguments)


def test_replace_validates_again_and_leaves_the_original():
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


@pytest.mark.parametrize("edges", [[[0, 1], [2, 0]], []])
@pytest.mark.parametrize(("step", "offset"), [(0.1, 5e6), (0.1, -3e5), (1000, 1_700_000_000_000_000_000)])
def test_positions_that_float32_would_collapse_are_rejected(edges, step, offset):
    points = np.array([[0, 0], [1, 0], [0, 2]]) * step
    with pytest.raises(ValueError, match=r"float32.*subtract an offset"):
        Graph(edges, positions=points + offset)
    Graph(edges, positions=points + offset - offset)


def test_a_surveyed_cloud_is_rejected_before_it_has_edges_and_beside_pseudo(rng):
    cloud = rng.uniform(0, 2000, (10_000, 2)) + 5e6
    with pytest.raises(ValueError, match="subtract an offset"):
        Graph([], positions=cloud)
    with pytest.raises(ValueError, match="subtract an offset"):
        Graph([[0, 1]], positions=[cloud[0], cloud[0] + 0.1], pseudo=[[0.5]])


def test_a_graph_too_long_for_float32_needs_pseudo():
    starts = np.linspace(-1e8, 1e8, 100)
    positions, edges = np.r_[starts, starts + 0.3][:, None], np.arange(200).reshape(2, -1).T
    with pytest.raises(ValueError, match=r"float32.*`pseudo`"):
        Graph(edges, positions=positions)
    Graph(edges, positions=positions, pseudo=np.zeros((100, 1)))


def test_whole_numbers_and_one_far_node_pass_the_rounding_check(rng):
    path = np.arange(99)[:, None] + [0, 1]
    assert Graph(path, positions=np.arange(100)[:, None] + 5_000_000).positions[-1] == 5_000_099
    assert Graph(path, positions=np.r_[rng.random(99), 1e12][:, None]).num_nodes == 100
