import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax
from sklearn import metrics

from tests.support.graph_samples import random_graph
from tf_spline import GraphModel
from tf_spline.data import as_batch, graph_dataset, graph_inputs
from tf_spline.layers import GlobalGraphPool

SIZES = (3, 200, 0, 7, 1, 40, 12)
LOSS = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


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
    return GraphModel(inputs, keras.layers.Dense(width)(x))


def logits_and_labels(model, graphs):
    """For the rows that have labels."""
    if graphs[0].label is None:
        rows, labels = np.concatenate([g.x for g in graphs]), np.concatenate([g.node_labels for g in graphs])
    else:
        rows = np.array([g.x.sum(axis=0) / max(g.num_nodes, 1) for g in graphs])
        labels = np.array([g.label for g in graphs])
    return rows[labels >= 0] @ model.get_weights()[0], labels[labels >= 0]


def losses(logits, labels):
    return -log_softmax(logits, axis=1)[np.arange(len(labels)), labels]


def fit_scores(model, data, **options):
    history = model.fit(data, verbose=0, shuffle=False, **options).history
    return {name: values[0] for name, values in history.items()}


@pytest.mark.parametrize("kind", ["graph", "node", "masked"])
def test_scores_are_plain_means_however_graphs_are_batched_and_inputs_ordered(kind):
    graphs = labelled_graphs(kind)
    model = linear_model(graphs[0], pooled=kind == "graph")
    model.compile(keras.optimizers.SGD(0.0), LOSS, metrics=["accuracy"])
    logits, labels = logits_and_labels(model, graphs)
    expected = {"loss": losses(logits, labels).mean(), "accuracy": np.mean(logits.argmax(1) == labels)}
    for batch_size in (1, 3, 100):
        data = graph_dataset(graphs, batch_size, shuffle=True, seed=0)
        data = data.map(lambda inputs, labels: (dict(inputs), labels))
        assert model.evaluate(data, verbose=0, return_dict=True) == pytest.approx(expected, rel=1e-5)
        assert fit_scores(model, data) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("argument", ["metrics", "weighted_metrics"])
def test_every_kind_of_metric_sees_only_the_mask_also_after_reloading(argument, tmp_path):
    graphs = [g.replace(node_labels=np.minimum(g.node_labels, 1)) for g in labelled_graphs("masked")]
    model = linear_model(graphs[0], pooled=False, width=1)
    scores, labels = logits_and_labels(model, graphs)
    model = GraphModel(model.input, keras.ops.sigmoid(model.output))
    kinds = keras.metrics.TruePositives, keras.metrics.Precision, keras.metrics.BinaryIoU
    model.compile("sgd", "binary_crossentropy", **{argument: [kind() for kind in kinds]})
    model.save(tmp_path / "model.keras")
    predicted = scores[:, 0] > 0
    expected = [
        np.sum(predicted & labels),
        metrics.precision_score(labels, predicted),
        metrics.jaccard_score(labels, predicted, average="macro"),
    ]
    for each in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert each.evaluate(graph_dataset(graphs, 2), verbose=0)[1:] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("options", [{}, {"run_eagerly": True}, {"steps_per_execution": 4}])
def test_a_batch_without_labels_leaves_the_means_finite(options):
    def mean_loss(labels, logits):
        return tf.reduce_mean(keras.losses.sparse_categorical_crossentropy(labels, logits, from_logits=True))

    graphs = labelled_graphs("masked")[3:]  # The first has an empty mask.
    model = linear_model(graphs[0], pooled=False)
    expected = losses(*logits_and_labels(model, graphs))
    model.compile(keras.optimizers.SGD(0.0), mean_loss, metrics=[mean_loss], **options)
    scores = fit_scores(model, graph_dataset(graphs))
    assert scores["loss"] == pytest.approx(expected.mean(), rel=1e-5) and np.isfinite(scores["mean_loss"])


@pytest.mark.parametrize("one_hot", [False, True])
def test_class_and_sample_weights_work_with_a_mask(one_hot):
    graphs = labelled_graphs("masked")
    model = linear_model(graphs[0], pooled=False)
    logits, labels = logits_and_labels(model, graphs)
    expected = pytest.approx(np.mean(losses(logits, labels) * np.array([0.5, 1, 4])[labels]), rel=1e-5)
    by_node = graph_dataset(graphs, 3).map(lambda x, y: (x, y, tf.gather([0.5, 1, 4], y.values % 3)))
    if one_hot:
        graphs = [graph.replace(node_labels=np.eye(3)[graph.node_labels]) for graph in graphs]
    model.compile(keras.optimizers.SGD(0.0), keras.losses.CategoricalCrossentropy(True) if one_hot else LOSS)
    weights = {0: 0.5, 2: 4}
    assert fit_scores(model, graph_dataset(graphs, 3), class_weight=weights)["loss"] == expected
    assert model.train_on_batch(*next(iter(graph_dataset(graphs, 9))), class_weight=weights) == expected
    assert one_hot or model.evaluate(by_node, verbose=0) == expected


@pytest.mark.parametrize("kind", ["graph", "node"])
def test_a_plain_model_does_not_depend_on_the_order_of_mapped_inputs(kind):
    graphs = labelled_graphs(kind)
    model = linear_model(graphs[0], pooled=kind == "graph")
    plain = keras.Model(model.input, model.output)
    plain.compile("sgd", LOSS)
    data = (
        graph_dataset(graphs, 2)
        .cache()
        .map(lambda x, y: ({name: x[name] for name in sorted(x)}, y))
        .repeat(2)
    )
    expected = losses(*logits_and_labels(model, graphs)).mean()
    assert len(data) == 8 and plain.evaluate(data, verbose=0) == pytest.approx(expected, rel=1e-5)


def test_fit_and_evaluate_take_graphs_batches_and_bare_inputs():
    graphs = labelled_graphs("masked")
    model = linear_model(graphs[0], pooled=False)
    bare = GraphModel(model.input["x"], model.output)
    for each in (model, bare):
        each.compile(keras.optimizers.SGD(0.0), LOSS, run_eagerly=each is bare)
    expected = pytest.approx(losses(*logits_and_labels(model, graphs)).mean(), rel=1e-5)
    [batch] = graph_dataset(graphs, len(graphs))
    assert fit_scores(model, graphs, batch_size=2, validation_data=batch) == {
        "loss": expected,
        "val_loss": expected,
    }
    assert model.evaluate(*batch, verbose=0) == expected
    assert fit_scores(bare, graph_dataset(graphs).map(lambda x, y: (x["x"], y))) == {"loss": expected}


def test_several_outputs_share_a_mask():
    graphs = labelled_graphs("masked")
    single = linear_model(graphs[0], pooled=False)
    model = GraphModel(single.input, {"a": single.output, "b": single.output * 1})
    model.compile("sgd", LOSS)
    data = graph_dataset(graphs, 3).map(lambda inputs, labels: (inputs, {"a": labels, "b": labels}))
    expected = 2 * losses(*logits_and_labels(single, graphs)).mean()
    assert model.evaluate(data, verbose=0, return_dict=True)["loss"] == pytest.approx(expected, rel=1e-5)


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


@pytest.mark.parametrize("loss", [LOSS, "mse", lambda labels, logits: tf.reduce_mean(logits)])
def test_a_plain_model_rejects_masked_labels(loss):
    graphs = labelled_graphs("masked")
    model = linear_model(graphs[0], pooled=False)
    plain = keras.Model(model.input, model.output)
    plain.compile("sgd", loss, metrics=["accuracy"])
    for method in (plain.fit, plain.evaluate):
        with pytest.raises(ValueError, match=r"tf_spline\.GraphModel\(model\.input"):
            method(graph_dataset(graphs), verbose=0)
    assert len(plain.predict(graph_dataset(graphs), verbose=0)) == sum(SIZES)


def test_an_output_per_graph_is_rejected_for_node_labels():
    graphs = labelled_graphs("masked")
    model = linear_model(graphs[0], pooled=True)
    model.compile("sgd", LOSS)
    with pytest.raises(ValueError, match="a row for each node"):
        model.evaluate(graph_dataset(graphs, 2), verbose=0)


def test_predict_takes_graphs_batches_and_data_sets():
    graphs = labelled_graphs("masked")
    model = linear_model(graphs[0], pooled=False)
    expected = np.concatenate([graph.x for graph in graphs]) @ model.get_weights()[0]
    unlabelled = [graph.replace(node_labels=None, mask=None) for graph in graphs]
    [batch] = graph_dataset(graphs, len(graphs))
    mixed = graphs[:3] + unlabelled[3:]
    data_sets = graph_dataset(graphs, 2), graph_dataset(unlabelled, 2)
    for each in (*data_sets, mixed, as_batch(mixed), batch, batch[0]):
        np.testing.assert_allclose(model.predict(each, verbose=0), expected, atol=1e-5)
    for options in ({}, {"callbacks": [keras.callbacks.Callback()], "verbose": 0}):
        np.testing.assert_allclose(model.predict(graphs[1], **options), expected[3:203], atol=1e-5)
