import keras
import numpy as np
import pytest
import tensorflow as tf
from graph_samples import one_batch, random_graph

from tf_spline import Graph
from tf_spline.data import graph_dataset, graph_inputs
from tf_spline.layers import GlobalGraphPool

SIZES = (3, 200, 0, 7, 1, 40, 12)


def labelled_graphs(kind):
    rng = np.random.default_rng(0)
    graphs = []
    for nodes in SIZES:
        labels = (
            {"label": rng.integers(3)} if kind == "graph" else {"node_labels": rng.integers(3, size=nodes)}
        )
        if kind == "masked":
            mask = rng.random(nodes) < {200: 0.05, 7: 0}.get(nodes, 0.8)
            labels = {"node_labels": np.where(mask, labels["node_labels"], -1), "mask": mask}
        graphs.append(random_graph(rng, nodes, **labels))
    return graphs


def linear_model(graph, pooled, width=3):
    keras.utils.set_random_seed(0)
    inputs = graph_inputs(graph)
    x = GlobalGraphPool()([inputs["x"], inputs["node_counts"]]) if pooled else inputs["x"]
    return keras.Model(inputs, keras.layers.Dense(width)(x))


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


def test_signature_and_length_are_known():
    graphs = labelled_graphs("graph")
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


@pytest.mark.parametrize("kind", ["graph", "node", "masked"])
def test_scores_are_plain_means_however_graphs_are_batched(kind):
    graphs = labelled_graphs(kind)
    model = linear_model(graphs[0], pooled=kind == "graph")
    metrics = {"weighted_metrics" if kind == "masked" else "metrics": ["accuracy"]}
    model.compile(keras.optimizers.SGD(0.0), keras.losses.SparseCategoricalCrossentropy(True), **metrics)

    if kind == "graph":
        rows = np.array([g.x.sum(axis=0) / max(g.num_nodes, 1) for g in graphs])
        labels = np.array([g.label for g in graphs])
    else:
        rows, labels = np.concatenate([g.x for g in graphs]), np.concatenate([g.node_labels for g in graphs])
    logits, labels = rows[labels >= 0] @ model.get_weights()[0], labels[labels >= 0]
    losses = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels]
    expected = pytest.approx(
        {"loss": losses.mean(), "accuracy": np.mean(logits.argmax(1) == labels)}, rel=1e-5
    )

    for batch_size in (1, 3, 100):
        data = graph_dataset(graphs, batch_size, shuffle=True, seed=0)
        assert model.evaluate(data, verbose=0, return_dict=True) == expected
        history = model.fit(data, verbose=0, shuffle=False).history
        assert {name: values[0] for name, values in history.items()} == expected


def test_nan_outside_the_mask_reaches_neither_loss_nor_weights():
    rng = np.random.default_rng(0)
    mask = np.arange(10) < 4
    graph = random_graph(rng, 10, node_labels=np.where(mask[:, None], rng.random((10, 2)), np.nan), mask=mask)
    model = linear_model(graph, pooled=False, width=2)
    kernel = model.get_weights()[0]
    model.compile(keras.optimizers.SGD(1.0), "mse")
    [loss] = model.fit(graph_dataset([graph]), verbose=0, shuffle=False).history["loss"]
    errors = graph.x[mask] @ kernel - graph.node_labels[mask]
    assert loss == pytest.approx(np.mean(errors**2), rel=1e-5)
    np.testing.assert_allclose(model.get_weights()[0], kernel - graph.x[mask].T @ errors / 4, atol=1e-5)


def test_predict_takes_graphs_with_and_without_labels():
    graphs = labelled_graphs("masked")
    model = linear_model(graphs[0], pooled=False)
    expected = np.concatenate([graph.x for graph in graphs]) @ model.get_weights()[0]
    for each in (graphs, [graph.replace(node_labels=None, mask=None) for graph in graphs]):
        np.testing.assert_allclose(model.predict(graph_dataset(each, 2), verbose=0), expected, atol=1e-5)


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
