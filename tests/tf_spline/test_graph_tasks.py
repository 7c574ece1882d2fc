"""`GraphModel` on several tasks, pairs and point clouds, and `graph_classifier` on every kind of input."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from keras_models import splinecnn
from tests.support.checks import assert_close
from tests.support.graph_samples import awkward_graphs, random_graph, with_all_inputs
from tf_spline import Graph, GraphModel, export_portable
from tf_spline.data import as_batch, graph_dataset, graph_inputs
from tf_spline.layers import GlobalGraphPool


def mean_error(labels, outputs):
    """NaN for a batch without labels."""
    return tf.reduce_mean(tf.abs(labels - outputs[:, 0]))


def pooled(inputs, name="x"):
    return GlobalGraphPool()([inputs[name], inputs["node_counts"]])


@pytest.mark.parametrize(("structure", "eagerly"), [(dict, False), (list, False), (dict, True)])
def test_each_task_is_a_mean_over_its_own_labels(rng, structure, eagerly):
    graphs = []
    for nodes, age in zip((3, 40, 7, 1, 12), (np.nan, 2, None, -1, 0.5), strict=True):
        depth = np.where(rng.random(nodes) < 0.6, rng.normal(size=nodes), np.nan)
        labels = {"label": {"age": age, "unused": 1}, "node_labels": None if nodes == 7 else {"depth": depth}}
        graphs.append(random_graph(rng, nodes, **labels))
    inputs = graph_inputs(graphs[0])
    heads = [keras.layers.Dense(1, kernel_regularizer="l2", name=name) for name in ("depth", "age")]
    outputs = {"depth": heads[0](inputs["x"]), "age": heads[1](pooled(inputs))}
    model = GraphModel(inputs, outputs if structure is dict else list(outputs.values()))
    model.compile(
        keras.optimizers.SGD(0.0),
        {"depth": "mse", "age": mean_error},
        {"depth": 0.5, "age": 3},
        metrics={"depth": ["mae"], "age": [mean_error]},
        run_eagerly=eagerly,
    )

    depth_kernel, age_kernel = (head.kernel.numpy()[:, 0] for head in heads)
    depth = np.concatenate([g.x @ depth_kernel - g.node_labels["depth"] for g in graphs if g.node_labels])
    age = np.abs([g.x.mean(0) @ age_kernel - g.label.get("age", np.nan) for g in graphs])
    expected = {"depth_loss": np.nanmean(depth**2), "age_loss": np.nanmean(age)}
    penalty = 0.01 * (depth_kernel @ depth_kernel + age_kernel @ age_kernel)
    expected["loss"] = 0.5 * expected["depth_loss"] + 3 * expected["age_loss"] + penalty
    expected["depth_mae"] = np.nanmean(np.abs(depth))
    history = model.fit(graphs, batch_size=1, verbose=0, shuffle=False).history
    loaded = graph_dataset(range(5), 2, load=graphs.__getitem__)
    for scores in {name: each[0] for name, each in history.items()}, model.evaluate(loaded, return_dict=True):
        assert np.isfinite(scores.pop("age_mean_error"))
        assert scores == pytest.approx(expected, rel=1e-5)


def test_tasks_and_outputs_that_do_not_match_are_named(rng):
    graph = random_graph(rng, 3, label={"a": 1, "b": 2})
    inputs = graph_inputs(graph)
    for names, message in ("cd", r"None of the tasks \['a', 'b'\]"), ("ac", "output c has a loss, but"):
        model = GraphModel(inputs, {name: pooled(inputs) for name in names})
        model.compile("sgd", "mse")
        with pytest.raises(ValueError, match=message):
            model.evaluate(graph, verbose=0)


@pytest.mark.filterwarnings("error::UserWarning:keras.src.models")
def test_a_siamese_model_of_clouds_trains_reloads_and_exports(rng, tmp_path):
    clouds = [Graph(positions=rng.random((nodes, 3)), context=[0]) for nodes in (4, 9, 2)]
    pairs = [(clouds[number - 1], clouds[number], number) for number in range(3)]
    inputs = {name: each for name, each in graph_inputs(clouds[0]).items() if name != "context"}
    encoder = GraphModel(inputs, keras.layers.Dense(1)(pooled(inputs, "positions")))
    sides = graph_inputs(clouds[0], "left_"), graph_inputs(clouds[0], "right_")
    model = GraphModel(sides, encoder(sides[0]) - encoder(sides[1]))
    model.compile("sgd", "mse")
    model.fit(pairs, validation_data=pairs[0], verbose=0)
    model.save(tmp_path / "model.keras")
    reloaded = keras.saving.load_model(tmp_path / "model.keras")
    export_portable(reloaded, tmp_path / "portable")

    kernel, bias = encoder.get_weights()
    codes = np.array([cloud.positions.mean(0) for cloud in clouds]) @ kernel + bias
    for data in clouds, as_batch(clouds):
        assert_close(encoder.predict(data, verbose=0), codes, 1e-6)
    expected = np.roll(codes, 1) - codes
    for data in pairs, as_batch(pairs):
        assert_close(reloaded.predict(data, verbose=0), expected, 1e-6)
    assert_close(model.predict(pairs[1][:2]), expected[1:2], 1e-6)
    loaded = tf.saved_model.load(tmp_path / "portable")
    assert_close(loaded.serve(as_batch(pairs)), expected, 1e-6)
    loss = model.evaluate(as_batch(pairs), np.arange(3), verbose=0)
    assert loss == pytest.approx(np.mean((expected[:, 0] - np.arange(3)) ** 2), rel=1e-5)


def test_float64_positions_that_the_cast_would_collapse_are_rejected(rng):
    near = {"positions": rng.random((50, 3)), "node_counts": np.array([50])}
    far = near | {"positions": near["positions"] + 5e6}
    inputs = graph_inputs(Graph(positions=near["positions"]))
    model = GraphModel(inputs, pooled(inputs, "positions"))
    model.compile("sgd", "mse")
    assert_close(model.predict(near)[0], near["positions"].mean(0), 1e-6)
    for call in model, model.predict, model.predict_on_batch, lambda x: model.test_on_batch(x, np.ones(1)):
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="subtract an offset"):
            call(far)


def test_graph_classifier_uses_every_input_also_when_saved_and_exported(rng, tmp_path):
    graphs = [with_all_inputs(rng, graph) for graph in awkward_graphs()]
    model = splinecnn.graph_classifier(graphs[0], 3, filters=(2, 2), kernel_size=2, pool_rounds=1)
    batch = {name: values for name, values in as_batch(graphs).items() if name != "faces"}
    expected = model(batch).numpy()
    assert_close(model(as_batch(graphs[1])), expected[1:2], 1e-5)
    for name in "node_weights", "edge_features", "context":
        assert np.abs(model(batch | {name: batch[name][::-1]}) - expected).max() > 1e-4
    model.save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(batch), expected, 1e-6)
    export_portable(model, tmp_path / "portable")
    loaded = tf.saved_model.load(tmp_path / "portable")
    assert_close(loaded.serve(batch), expected, 1e-5)


def test_graph_classifier_learns_from_edges_and_their_features_alone():
    def ring(nodes, reach, bond):
        edges = [(node, (node + step) % nodes) for node in range(nodes) for step in range(1, reach + 1)]
        return Graph(edges, edge_features=np.eye(2)[[bond] * len(edges)], label=2 * (reach - 1) + bond)

    def rings(sizes):
        return [ring(nodes, reach, bond) for nodes in sizes for reach in (1, 2) for bond in (0, 1)]

    model = splinecnn.graph_classifier(ring(5, 1, 0), 4, filters=[8], dropout=0)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.02), loss)
    model.fit(graph_dataset(rings([5, 6]), 8).repeat(60), verbose=0, shuffle=False)
    assert model.predict(as_batch(rings([11]))).argmax(1).tolist() == [0, 1, 2, 3]
