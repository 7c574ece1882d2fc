import numpy as np
import pytest
import tensorflow as tf

from tests.support.graph_samples import one_batch, random_graph, with_all_inputs
from tf_spline import Graph
from tf_spline.data import as_batch, graph_dataset, graph_inputs

SIZES = (3, 200, 0, 7, 1, 40, 12)


def test_a_batch_is_the_disjoint_union():
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, n, pseudo=rng.random((3 * n, 2)), label=[n, 0.5]) for n in SIZES]
    graphs = [with_all_inputs(rng, graph) for graph in graphs]
    inputs, labels = one_batch(graphs)
    assert inputs.keys() == graph_inputs(graphs[0]).keys()
    for name in ("edges", "faces"):
        shifted = [getattr(graph, name) + sum(SIZES[:number]) for number, graph in enumerate(graphs)]
        np.testing.assert_array_equal(inputs[name], np.concatenate(shifted))
    np.testing.assert_array_equal(inputs["context"], [graph.context for graph in graphs])
    np.testing.assert_array_equal(inputs["node_counts"], SIZES)
    np.testing.assert_array_equal(labels, [[n, 0.5] for n in SIZES])
    for name in ("x", "positions", "pseudo", "node_weights", "edge_features"):
        np.testing.assert_array_equal(inputs[name], np.concatenate([getattr(g, name) for g in graphs]))
    for name, array in as_batch(graphs).items():
        np.testing.assert_array_equal(array, inputs[name], strict=True)


def test_tasks_are_masked_where_labels_are_missing():
    x = np.ones((2, 1))
    _, labels = one_batch(
        [
            Graph(x=x, label={"kind": np.nan, "size": 1, "pose": np.nan}, node_labels=[0.5, np.nan]),
            Graph(x=x, label={"kind": 2**40 + 1, "size": 2.5, "pose": [1, 2]}),
            Graph(x=x, label={"kind": None, "size": 3}, node_labels=[7, 8], mask=[0, 1]),
        ]
    )
    assert labels.pop("size").numpy().tolist() == [1, 2.5, 3]
    masked = {name: (each.mask, each.select(each.values)) for name, each in labels.items()}
    assert tf.nest.map_structure(lambda each: each.numpy().tolist(), masked) == {
        "kind": ([0, 1, 0], [2**40 + 1]),
        "pose": ([0, 1, 0], [[1, 2]]),
        "node_labels": ([1, 0, 0, 0, 0, 1], [0.5, 8]),
    }


def test_pairs_give_a_batch_for_each_side(rng):
    left = [random_graph(rng, nodes, node_labels=np.arange(nodes)) for nodes in SIZES]
    right = [Graph(positions=rng.random((nodes, 2)), label=nodes) for nodes in reversed(SIZES)]
    unlabelled = [graph.replace(label=None) for graph in right]
    (a, a_labels), (b, b_labels) = one_batch(left), one_batch(right)
    assert list(b) == ["node_counts", "positions"]
    for columns, expected in [
        ((left, right), ((a, b), (a_labels, b_labels))),
        ((left, unlabelled), ((a, b), a_labels)),
        ((left, right, range(7)), ((a, b), np.arange(7))),
        ((unlabelled, unlabelled), ((b, b),)),
    ]:
        pairs = list(zip(*columns, strict=True))
        tf.nest.map_structure(np.testing.assert_array_equal, one_batch(pairs), expected)
        np.testing.assert_equal(as_batch(pairs), tuple(map(as_batch, columns[:2])))


def test_signature_and_length_are_known():
    graphs = [random_graph(np.random.default_rng(0), nodes, label=1) for nodes in SIZES]
    data = graph_dataset(graphs, batch_size=3)
    assert len(data) == 3
    for name, tensor in graph_inputs(graphs[0]).items():
        assert data.element_spec[0][name] == tf.TensorSpec(tensor.shape, tensor.dtype)


def test_shuffling_is_new_each_epoch_and_repeatable():
    graphs = [Graph([], x=np.full((1 + n % 3, 1), n), label=n) for n in range(30)]

    def epochs(seed):
        data = graph_dataset(graphs, 4, shuffle=True, seed=seed)
        for inputs, labels in graph_dataset(graphs, 4, shuffle=True, seed=seed):
            np.testing.assert_array_equal(inputs["x"][:, 0], np.repeat(labels, inputs["node_counts"]))
        return [np.concatenate([labels for _, labels in data]).tolist() for _ in range(2)]

    first, second = epochs(seed=0)
    assert first != second and sorted(first) == sorted(second) == list(range(30))
    assert epochs(seed=0) == [first, second] != epochs(seed=1)


@pytest.mark.parametrize(
    ("graphs", "options", "message"),
    [
        ([], {}, "at least one graph"),
        ([Graph([])], {"batch_size": 0}, "Received: 0"),
        ([Graph([]), {}], {}, r"graphs\[1\] must be a tf_spline.Graph"),
        ([Graph([], label=1), Graph([])], {}, "but graph 1 is"),
        ([Graph([], x=[[1]]), Graph([], x=[[1, 2]])], {}, r"graph 1 is Graph\(x=\[1, 2\]"),
        ([(Graph([]), Graph([])), Graph([])], {}, "but graph 1 is"),
        ([Graph([], label=[1, 2]), Graph([], label=1)], {}, "labels of the same shape"),
        ("meshes", {"load": print}, "one path"),
        ([Graph([], node_labels=[1])], {}, "need `x` or `positions`"),
        ([Graph([], x=[[1]], node_labels=[1], mask=[0])], {}, "select no node"),
        ([Graph([[0, 2**30]])] * 2, {"batch_size": 2}, "at most 2147483647 nodes"),
    ],
)
def test_bad_arguments_are_named(graphs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        graph_dataset(graphs, **options)
