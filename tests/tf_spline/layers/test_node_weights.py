"""Weighted aggregation, and what pooling carries along."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_close, assert_matches_finite_differences
from tests.support.graph_samples import apply, awkward_graphs, random_graph, with_all_inputs
from tf_spline import layers
from tf_spline.data import as_batch

CARRIED = ("node_weights", "edge_features", "faces")


@pytest.fixture
def batch(rng):
    graphs = [with_all_inputs(rng, graph) for graph in awkward_graphs()]
    graphs[2] = graphs[2].replace(node_weights=np.zeros(graphs[2].num_nodes))
    return as_batch(graphs)


@pytest.mark.parametrize("aggregation", ["mean", "sum"])
@pytest.mark.parametrize("signals", [(), (2,)])
def test_an_integer_weight_counts_like_repeated_edges(form, aggregation, signals, rng):
    x, x_target = rng.normal(size=(*signals, 9, 3)), rng.normal(size=(*signals, 12, 2))
    edges, pseudo, weights = rng.integers(0, (9, 12), (30, 2)), rng.random((30, 2)), rng.integers(4, size=9)
    conv, repeats = layers.SplineConv(4, 3, aggregation=aggregation), weights[edges[:, 0]]
    expected = conv([x, edges.repeat(repeats, 0), pseudo.repeat(repeats, 0), x_target])
    assert_close(conv([x, edges, pseudo, x_target], node_weights=weights), expected, 1e-6)


def test_tiny_weights_survive_mixed_precision(rng):
    graph = random_graph(rng, 9)
    inputs = [graph.x, graph.edges, rng.random((graph.num_edges, 1))]
    conv = layers.SplineConv(4, 3, root_weight=False, dtype="mixed_float16")
    assert_close(conv(inputs, node_weights=np.full(9, 1e-12)), conv(inputs), 1e-3)


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_an_integer_weight_counts_like_repeated_nodes(form, reduction, rng):
    x, weights, counts = rng.normal(size=(7, 2)), np.array([1, 3, 0, 2, 0, 4, 1]), np.array([4, 0, 1, 2])
    repeated = [x.repeat(weights, 0), np.array([6, 0, 0, 5])]
    pool, norm = layers.GlobalGraphPool(reduction), layers.GraphNormalization()
    assert_close(pool([x, counts], node_weights=weights), pool(repeated), 1e-6)
    assert_close(norm([x, counts], node_weights=weights).numpy().repeat(weights, 0), norm(repeated), 1e-5)


@pytest.mark.parametrize("reduction", ["max", "mean", "sum"])
@pytest.mark.parametrize(("kind", "argument"), [(layers.GraclusPool, 2), (layers.VoxelPool, 3.0)])
def test_pooling_carries_weights_edge_features_and_faces(form, kind, argument, reduction, batch):
    pool = kind.from_config(kind(argument, reduction=reduction).get_config())
    x, edges, positions, _, cluster, weights, features, faces = (
        each.numpy() for each in apply(pool, batch, **{name: batch[name] for name in CARRIED})
    )
    plain = apply(pool, batch | {"x": np.stack([batch["x"]] * 2)})[0][1]
    for number in range(len(x)):
        own = {name: batch[name][cluster == number] for name in ("x", "positions", "node_weights")}
        shares = own["node_weights"] if own["node_weights"].any() else None
        unweighted = getattr(np, reduction)(own["x"], 0)
        assert_close(plain[number], unweighted, 1e-6)
        assert_close(x[number], np.average(own["x"], 0, shares) if reduction == "mean" else unweighted, 1e-6)
        assert_close(positions[number], np.average(own["positions"], 0, shares), 1e-6)
        assert_close(weights[number], own["node_weights"].sum(), 1e-6)
    merged = [batch["edge_features"][(cluster[batch["edges"]] == edge).all(1)].mean(0) for edge in edges]
    assert_close(features, merged, 1e-6)
    assert faces.tolist() == [face for face in cluster[batch["faces"]].tolist() if len(set(face)) == 3]


def test_voxels_of_a_cloud_need_no_edges(batch):
    pool = layers.VoxelPool(3.0)
    x, edges, *_ = apply(pool, batch | {"edges": None})
    assert edges.shape == (0, 2)
    np.testing.assert_array_equal(x, apply(pool, batch)[0])
    symbolic = [keras.Input((4,)), None, keras.Input((3,)), keras.Input((), dtype="int32")]
    assert layers.VoxelPool(3.0)(symbolic)[0].shape == (None, 4)


def test_gradients_reach_weights_and_edge_features(rng):
    graph, counts = random_graph(rng, 6), np.array([6])
    pseudo = rng.random((graph.num_edges, 1))
    conv, pool = layers.SplineConv(1, 2, dtype="float64"), layers.GraclusPool(1, 0, "mean", dtype="float64")

    @tf.function
    def outputs(x, weights, features):
        inputs = [conv([x, graph.edges, pseudo], node_weights=weights), graph.edges, graph.positions, counts]
        x, _, positions, _, _, *extras = pool(inputs, node_weights=weights, edge_features=features)
        return tf.concat([tf.reshape(each, [-1]) for each in (x, positions, *extras)], 0)

    assert_matches_finite_differences(outputs, [graph.x[:, :1], rng.uniform(0.5, 1, 6), pseudo])


def test_node_degree_counts_incoming_edges(batch):
    expected = np.bincount(batch["edges"][:, 1], minlength=len(batch["x"]))[:, None]
    np.testing.assert_array_equal(apply(layers.NodeDegree(), batch), expected)


@pytest.mark.parametrize(
    ("name", "corrupt", "message"),
    [
        ("node_weights", lambda each: each[1:], "node_weights must have shape"),
        ("node_weights", lambda each: each[:, None], "node_weights must have shape"),
        ("node_weights", lambda each: each - 1, r"non-negative. Received node_weights\[0\]"),
        ("node_weights", lambda each: each * np.nan, "finite"),
        ("edge_features", lambda each: each[1:], "edge_features must have shape"),
        ("faces", lambda each: each + 1000, r"faces\[0\]"),
    ],
)
def test_bad_call_arguments_are_named(batch, name, corrupt, message):
    calls = [lambda **given: apply(layers.GraclusPool(), batch, **given)]
    if name == "node_weights":
        inputs = [batch["x"], batch["edges"], np.zeros((len(batch["edges"]), 1))]
        calls += [
            lambda **given: layers.SplineConv(1, 2)(inputs, **given),
            lambda **given: apply(layers.GlobalGraphPool(), batch, **given),
        ]
    for call in calls:
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
            call(**{name: corrupt(batch[name])})
