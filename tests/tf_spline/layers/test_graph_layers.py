import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.graph_samples import apply, awkward_graphs, bumpy_sheet, one_batch, random_graph
from tf_spline import Graph
from tf_spline.data import as_batch, edges_from_faces, graph_inputs
from tf_spline.layers import (
    Cartesian,
    Degree,
    Distance,
    GlobalGraphPool,
    GraphNormalization,
    Polar,
    Spherical,
)

# Each reference takes one graph and loops over it in float64.


def robust_scale(offsets):
    logs = np.log([length for length in np.linalg.norm(offsets, axis=1) if length] or [1])
    typical = logs.mean()
    for _ in range(2):
        typical = np.average(logs, weights=1 / (1 + ((logs - typical) / 2) ** 8))
    return 3 * np.exp(typical)


def cartesian(graph, max_value=None, local=False, robust=False):
    offsets = graph.positions.astype(float)[graph.edges[:, 0]] - graph.positions[graph.edges[:, 1]]
    rows = []
    for offset, (_, target) in zip(offsets, graph.edges, strict=True):
        peers = offsets[graph.edges[:, 1] == target] if local else offsets
        peers = [*offset, robust_scale(offsets)] if robust else peers
        rows.append(np.clip(offset / (2 * np.array(max_value or np.abs(peers).max() or 1)) + 0.5, 0, 1))
    return np.reshape(rows, (-1, 3))


def spherical(graph, max_value=None, local=False, robust=False):
    vectors = graph.positions.astype(float)[graph.edges[:, 1]] - graph.positions[graph.edges[:, 0]]
    vectors /= robust_scale(vectors) if robust else max_value or 1
    lengths, rows = np.linalg.norm(vectors, axis=1), []
    for (x, y, z), length, (_, target) in zip(vectors, lengths, graph.edges, strict=True):
        longest = (
            1 if max_value or robust else max(lengths[graph.edges[:, 1] == target] if local else lengths)
        )
        angles = [np.arctan2(y, x) / (2 * np.pi) % 1, np.arccos(z / length) / np.pi] if length else [0, 0]
        rows.append([min(length / (longest or 1), 1), *angles])
    return np.reshape(rows, (-1, 3))


def distance(graph, **options):
    return spherical(graph, **options)[:, :1]


def degree(graph, of="source"):
    nodes = graph.edges[:, ("source", "target").index(of)].tolist()
    return np.reshape([nodes.count(node) / max(map(nodes.count, nodes)) for node in nodes], (-1, 1))


def normalization(graph, epsilon=1e-5):
    x = graph.x.astype(float)
    return (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + epsilon) if len(x) else x


def pool(graph, reduction="mean"):
    return getattr(np, reduction)(graph.x, axis=0, keepdims=True) if graph.num_nodes else np.zeros((1, 4))


REFERENCES = {
    Cartesian: cartesian,
    Spherical: spherical,
    Distance: distance,
    Degree: degree,
    GraphNormalization: normalization,
    GlobalGraphPool: pool,
}
CASES = [
    (Cartesian, {}),
    (Cartesian, {"local": True}),
    (Cartesian, {"max_value": 2.0}),
    (Cartesian, {"max_value": (1, 2, 30)}),
    (Cartesian, {"robust": True}),
    (Spherical, {"robust": True}),
    (Spherical, {}),
    (Spherical, {"max_value": (1, 2, 30)}),
    (Distance, {"local": True}),
    (Distance, {"max_value": 5.0}),
    (Degree, {}),
    (Degree, {"of": "target"}),
    (GraphNormalization, {"epsilon": 0.01}),
    (GlobalGraphPool, {}),
    (GlobalGraphPool, {"reduction": "max"}),
    (GlobalGraphPool, {"reduction": "sum"}),
]
every_case = pytest.mark.parametrize(("kind", "options"), CASES)


@every_case
def test_each_graph_gets_its_own_reference_result(kind, options):
    layer = kind.from_config(kind(**options).get_config())
    assert not layer.supports_jit
    graphs = awkward_graphs()
    specs = {name: tf.TensorSpec(t.shape, t.dtype) for name, t in graph_inputs(graphs[0]).items()}
    traced = tf.function(lambda batch: apply(layer, batch), input_signature=[specs], autograph=False)
    for chosen in (graphs, graphs[:1], graphs[-2:]):
        expected = np.concatenate([REFERENCES[kind](graph, **options) for graph in chosen])
        batch = dict(one_batch(chosen))
        np.testing.assert_allclose(apply(layer, batch), expected, atol=1e-5)
        np.testing.assert_allclose(traced(batch), expected, atol=1e-5)


@pytest.mark.parametrize(("kind", "options"), [case for case in CASES if case[0] is not Degree])
def test_gradients_match_finite_differences_and_are_finite_for_awkward_graphs(kind, options):
    layer = kind(**options, dtype="float64")
    name, rng = layer.input_names[0], np.random.default_rng(1)

    def value_and_gradient(batch, values):
        values = tf.constant(values, tf.float64)
        with tf.GradientTape() as tape:
            tape.watch(values)
            out = apply(layer, batch | {name: values})
            total = tf.reduce_sum(out * np.random.default_rng(2).normal(size=out.shape))
        return total.numpy(), tf.convert_to_tensor(tape.gradient(total, values)).numpy()

    batch = one_batch([random_graph(rng, 6), random_graph(rng, 9)])
    values, step = batch[name].numpy().astype(float), 1e-6 * rng.normal(size=batch[name].shape)
    difference = (
        value_and_gradient(batch, values + step)[0] - value_and_gradient(batch, values - step)[0]
    ) / 2
    assert np.sum(value_and_gradient(batch, values)[1] * step) == pytest.approx(difference, rel=1e-5)
    batch = one_batch(awkward_graphs())
    assert np.isfinite(value_and_gradient(batch, batch[name].numpy())[1]).all()


@every_case
def test_mixed_precision_keeps_coordinates_and_sums_in_float32(kind, options):
    graph = random_graph(np.random.default_rng(0), 30)
    graph = graph.replace(positions=graph.positions + 5000, x=graph.x + 300)
    inputs = graph_inputs(graph)
    keras.config.set_dtype_policy("mixed_float16")
    try:
        model = keras.Model(inputs, apply(kind(**options), inputs))
    finally:
        keras.config.set_dtype_policy("float32")
    out = model(one_batch([graph]))
    dtype, tolerance = (
        ("float32", 1e-6) if kind in (Cartesian, Spherical, Distance, Degree) else ("float16", 2e-3)
    )
    assert out.dtype.name == model.output.dtype == dtype
    np.testing.assert_allclose(out, REFERENCES[kind](graph, **options), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", [Cartesian, Spherical, Distance])
@pytest.mark.parametrize(("stray", "unit"), [(1e2, 1), (1e4, 1e-25), (1e20, 1), (1e3, 1e25), (1e-9, 1)])
def test_the_robust_scale_ignores_units_and_a_stray_vertex(form, kind, stray, unit):
    vertices, faces = bumpy_sheet(8)
    vertices -= vertices[0]
    edges = edges_from_faces(faces)
    clean = Graph(edges, positions=vertices)
    spoilt = Graph([*edges, [0, 64], [64, 0]], positions=np.vstack([vertices, [stray] * 3]) * unit)
    expected, actual = (apply(kind(robust=True), as_batch(graph)) for graph in (clean, spoilt))
    np.testing.assert_allclose(actual[:-2], expected, atol=2e-3)
    assert 0 <= np.min(actual) <= np.max(actual) <= 1


@pytest.mark.parametrize("options", [{}, {"robust": True}, {"max_value": 3}])
def test_float64_positions_far_from_the_origin_keep_their_coordinates(options):
    vertices, faces = bumpy_sheet(4)
    near, far = (
        Cartesian(**options)([vertices + at, edges_from_faces(faces), np.array([16])]) for at in (0, 5e6)
    )
    assert far.dtype == tf.float32
    np.testing.assert_allclose(far, near, atol=1e-6)


def test_polar_is_spherical_in_the_plane(rng):
    graph = random_graph(rng, 20)
    flat = graph.replace(positions=graph.positions * [1, 1, 0])
    actual = apply(Polar(), one_batch([graph.replace(positions=graph.positions[:, :2])]))
    np.testing.assert_allclose(actual, spherical(flat)[:, :2], atol=1e-6)


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_edges_along_the_axes_have_exact_angles_and_finite_gradients_at_any_size(form, size):
    positions = tf.constant(np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]) * size, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(positions)
        out = Spherical()([positions, np.stack([np.zeros(7, int), np.arange(7)], axis=1), np.array([7])])
    expected = [[0, 0, 0], [4, 0, 2], [4, 1, 2], [4, 0, 0], [4, 2, 2], [4, 3, 2], [4, 0, 4]]
    np.testing.assert_allclose(4 * out, expected, atol=1e-6)
    assert np.isfinite(tape.gradient(out, positions)).all()


def test_normalization_applies_gamma_and_beta():
    graph, layer = random_graph(np.random.default_rng(0), 10), GraphNormalization()
    layer.build([(None, 4), (None,)])
    gamma, beta = np.arange(4.0), np.arange(4.0) - 7
    layer.set_weights([gamma, beta])
    np.testing.assert_allclose(
        apply(layer, one_batch([graph])), normalization(graph) * gamma + beta, atol=1e-5
    )


@pytest.mark.parametrize("wrap", [lambda function: function, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        (Cartesian, {"edges": [[0, 1], [1, 4]]}, r"in \[0, 4\)\. Received edges\[1\] = \[1 4\]"),
        (Degree, {"edges": [[-1, 1]]}, r"edges\[0\] = \[-1 1\]"),
        (Degree, {"edges": np.array([[0, 2**32]])}, r"edges\[0\] = \[0 4294967296\]"),
        (Degree, {"edges": [[0, 1], [1, 2]]}, r"within one graph.*edges\[1\] = \[1 2\]"),
        (Degree, {"node_counts": [5, -1]}, r"non-negative.*\[5 -1\]"),
        (Cartesian, {"node_counts": [2, 3]}, r"add up to the 4 nodes\. Received: \[2 3\]"),
        (GlobalGraphPool, {"node_counts": [2, 1]}, "add up to the 4 nodes"),
        (GraphNormalization, {"node_counts": [2**31 - 1]}, "add up to the 4 nodes"),
        (Cartesian, {"positions": [[0.0], [np.inf], [0.0], [0.0]]}, r"positions\[1\] = \[inf\]"),
    ],
)
def test_bad_values_are_named(kind, change, message, wrap):
    batch = one_batch([Graph([[0, 1]], x=[[1], [2]], positions=[[1], [2]])] * 2)
    batch |= {name: tf.constant(value) for name, value in change.items()}
    layer = kind()
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        wrap(lambda batch: apply(layer, batch))(batch)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Cartesian(max_value=0), "got 0"),
        (lambda: Cartesian(max_value=[1, np.nan]), "finite"),
        (lambda: Cartesian(max_value=1, local=True), "own scale"),
        (lambda: Cartesian([1, 2]).build([(5, 3), (4, 2), (1,)]), "3 axes"),
        (lambda: Cartesian()([np.ones((5, 3)), np.ones((2, 4), int), np.array([5])]), r"\[E, 2\].*\(2, 4\)"),
        (lambda: Cartesian()([np.ones((5, 3)), np.ones((4, 2), int)]), r"\[positions, edges, node_counts\]"),
        (lambda: Degree()([np.ones((4, 2)), np.array([5])]), "`edges` must be int32 or int64"),
        (lambda: Polar().build([(5, 3), (4, 2), (1,)]), r"\[N, 2\].*\(5, 3\)"),
        (lambda: Degree("both"), "'both'"),
        (lambda: GlobalGraphPool("min"), "'min'"),
        (lambda: GlobalGraphPool()(np.ones((5, 3))), r"\[x, node_counts\]"),
        (lambda: GraphNormalization(epsilon=0), "Received: 0"),
    ],
)
def test_bad_arguments_are_named(attempt, message):
    with pytest.raises((ValueError, TypeError), match=message):
        attempt()
