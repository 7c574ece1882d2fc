"""Gradients of gradients, Jacobians and vectorised maps."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_agree, assert_close, assert_second_order
from tests.support.graph_samples import apply, awkward_graphs, one_batch, random_graph
from tests.support.spline_samples import AGGREGATIONS, Case
from tf_spline import layers, ops
from tf_spline.data import graph_inputs
from tf_spline.ops.gaussian import apply_bank
from tf_spline.ops.gaussian_bank import Bank


def traced(function):
    return tf.function(function, autograph=False)


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
@pytest.mark.parametrize(("degree", "signals"), [(1, ()), (3, (2,))])
def test_spline_conv(form, rng, aggregation, degree, signals):
    options = {"degree": degree, "aggregation": aggregation, "is_open_spline": [True, False]}
    case = Case(rng, nodes=6, edges=20, channels=(2, 3), signals=signals, num_targets=9, **options)
    assert_second_order(case.ours, case.arrays)


@pytest.mark.parametrize("leaf", range(3), ids=["x", "weight", "pseudo"])
def test_each_input_alone(rng, leaf):
    case = Case(rng, degree=2)
    assert_second_order(
        lambda a: case.ours(*case.arrays[:leaf], a, *case.arrays[leaf + 1 :]), [case.arrays[leaf]]
    )


def test_basis_then_weighting(rng):
    arrays = [rng.normal(size=(5, 2)), rng.normal(size=(16, 2, 3)), rng.random((5, 2))]
    assert_second_order(lambda x, w, u: ops.spline_weighting(x, w, *ops.spline_basis(u, 4, degree=2)), arrays)


@pytest.mark.parametrize("discretization", ["sampled", "discrete"])
def test_gaussian_ops_with_learned_scales(form, rng, discretization):
    options = {"strides": (2, 1), "spacing": (1.1, 0.7), "smooth_every_scale": False}
    bank = Bank.of(2, (1.5, 2), 2, discretization=discretization, **options)
    x, kernel, sigma = rng.normal(size=(2, 5, 4, 2)), rng.normal(size=(11, 2, 3)), [0.9, 1.7]
    assert_second_order(lambda *leaves: apply_bank(bank, *leaves), [x, kernel, sigma])
    assert_second_order(lambda x, sigma: apply_bank(bank, x, sigma=sigma), [x, sigma])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (layers.Cartesian, {}),
        (layers.Cartesian, {"local": True}),
        (layers.Spherical, {}),
        (layers.Distance, {"max_value": 9}),
    ],
)
def test_coordinates(rng, kind, options):
    batch, layer = one_batch([random_graph(rng, 6), random_graph(rng, 9)]), kind(**options, dtype="float64")
    assert_second_order(lambda p: apply(layer, batch | {"positions": p}), [batch["positions"].numpy()])

    batch = one_batch(awkward_graphs())
    with tf.GradientTape() as outer:
        outer.watch(batch["positions"])
        with tf.GradientTape() as inner:
            inner.watch(batch["positions"])
            pseudo = apply(kind(**options), batch)
        forces = inner.gradient(pseudo, batch["positions"])
    assert np.isfinite(outer.gradient(forces, batch["positions"])).all()


def test_forces_from_the_energy_of_a_whole_traced_model(rng):
    graphs = [random_graph(rng, 7), random_graph(rng, 5)]
    batch, inputs = one_batch(graphs), graph_inputs(graphs[0])
    inputs |= {"x": keras.Input((4,), dtype="float64", name="x")}
    inputs |= {"positions": keras.Input((3,), dtype="float64", name="positions")}
    x, edges, positions, counts = (inputs[name] for name in layers.GraclusPool.input_names)
    x, edges, positions, counts, _ = layers.GraclusPool(dtype="float64")([x, edges, positions, counts])
    pseudo = layers.Cartesian(dtype="float64")([positions, edges, counts])
    x = layers.SplineConv(3, 4, degree=2, activation="elu", dtype="float64")([x, edges, pseudo])
    energy = traced(keras.Model(inputs, layers.GlobalGraphPool("sum", dtype="float64")([x, counts])))
    arrays = [batch["x"].numpy(), batch["positions"].numpy()]
    assert_second_order(lambda x, p: energy(batch | {"x": x, "positions": p}), arrays, traced)


def test_the_third_order(rng):
    case = Case(rng, nodes=5, edges=9, channels=(2, 2), degree=3, aggregation="mean")

    def forces(x, weight, pseudo):
        with tf.GradientTape() as tape:
            tape.watch(pseudo)
            out = case.ours(x, weight, pseudo)
        return tape.gradient(out, pseudo)

    assert_second_order(forces, case.arrays)


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_a_gradient_penalty_with_half_precision_features(form, rng, half):
    case, kernel = Case(rng, degree=2), tf.constant(rng.normal(size=(2, 7, 2)), "float32")

    def penalty_gradients(dtype):
        x, *others = leaves = [tf.constant(array, "float32") for array in case.arrays]
        with tf.GradientTape() as outer:
            outer.watch(leaves)
            with tf.GradientTape() as inner:
                inner.watch(leaves)
                out = ops.structured_conv(case.ours(tf.cast(x, dtype), *others)[None], kernel, 1, 1) ** 2
            first = inner.gradient(out, leaves)
        return outer.gradient(first, leaves)

    for ours, theirs in zip(penalty_gradients(half), penalty_gradients("float32"), strict=True):
        assert_close(ours, theirs, 0.03)


def test_jacobians_match_a_loop_over_the_outputs(rng):
    case = Case(rng, nodes=3, edges=5, channels=(2, 1), kernel_size=(3,), degree=2, aggregation="max")
    leaves = [tf.constant(value) for value in (*case.arrays, rng.normal(size=(2, 1, 1)), np.array([0.9]))]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(leaves)
        out = apply_bank(Bank.of(1, 1, 1), case.ours(*leaves[:3])[None], *leaves[3:])[0, :, 0]
        forces = tape.gradient(out, leaves[2])[:, 0]  # whose Jacobian is a Hessian
        both = tf.concat([out, forces], 0)
    for m, jacobians in enumerate(zip(*tape.jacobian(both, leaves), strict=True)):
        for ours, theirs in zip(
            jacobians, tape.gradient(both, leaves, tf.eye(8, dtype="float64")[m]), strict=True
        ):
            assert_close(ours, theirs, 1e-12)


def test_a_vectorised_map_over_graphs_and_its_gradients(rng):
    graphs = [random_graph(rng, 6) for _ in range(3)]
    edges, counts = np.stack([graph.edges for graph in graphs]), tf.constant([6])
    cartesian, weight = layers.Cartesian(dtype="float64"), rng.normal(size=(8, 4, 2))

    def each(graph):
        x, positions, edges = graph
        out = ops.spline_conv(x, edges, cartesian([positions, edges, counts]), weight, 2)
        return ops.gaussian_basis(out[None], 1, 1)[0]

    assert_agree(
        lambda x, positions: tf.vectorized_map(each, (x, positions, edges)),
        lambda x, positions: tf.stack([each(graph) for graph in zip(x, positions, edges, strict=True)]),
        [[graph.x for graph in graphs], [graph.positions for graph in graphs]],
    )
