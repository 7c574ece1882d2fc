import numpy as np
import pytest
import tensorflow as tf

from tests.support.graph_samples import one_batch, random_graph
from tf_spline import Graph
from tf_spline.data import as_batch, graph_dataset, graph_inputs

SIZES = (3, 200, 0, 7, 1, 40, 12)


def test_a_batch_is_the_disjoint_union():
    rng = np.random.default_rng(0)
    graphs = [random_graph(rng, n, pseudo=rng.random((3 * n, 2)), label=[n, 0.5]) for n in SIZES]
    inputs, labels = one_batch(graphs)
    assert inputs.keys() == graph_inputs(graphs[0]).keys()
    shifted = [graph.edges + sum(SIZES[:number]) for number, graph in enumerate(graphs)]
    np.testing.assert_array_equal(inputs["edges"], np.concatenate(shifted))
    np.testing.assert_array_equal(inputs["node_counts"], SIZES)
    np.testing.assert_array_equal(labels, [[n, 0.5] for n in SIZES])
    for name in ("x", "positions", "pseudo"):
        np.testing.assert_array_equal(inputs[name], np.concatenate([getattr(g, name) for g in graphs]))
    for name, array in as_batch(graphs).items():
        np.testing.assert_array_equal(array, inputs[name], strict=True)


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
        ([Graph([], node_labels=[1])], {}, "need `x` or `positions`"),
        ([Graph([], x=[[1]], node_labels=[1], mask=[0])], {}, "select no node"),
        ([Graph([[0, 2**30]])] * 2, {"batch_size": 2}, "at most 2147483647 nodes"),
    ],
)
def test_bad_arguments_are_named(graphs, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        graph_dataset(graphs, **options)
