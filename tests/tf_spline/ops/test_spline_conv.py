"""The fused op against the float64 reference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import (
    assert_agree,
    assert_close,
    assert_matches_finite_differences,
    seeds,
    value_and_gradients,
)
from tests.support.spline_samples import AGGREGATIONS, Case
from tf_spline.ops import spline_basis, spline_conv


@seeds(native=48, portable=15)
def test_random_cases_agree(form, seed):
    rng = np.random.default_rng(seed)
    dimensions, degree = rng.integers(1, 4), int(rng.integers(1, 4))
    is_open = rng.random(dimensions) < 0.6
    case = Case(
        rng,
        nodes=rng.choice([1, 9, 70, 700]),
        edges=rng.choice([1, 50, 900]),
        channels=rng.choice([1, 3, 8, 17, 32, 70], 2),
        kernel_size=np.where(is_open, degree, 0) + rng.integers(1, 4, dimensions),
        signals=[(), (1,), (3,)][rng.integers(3)],
        is_open_spline=is_open,
        degree=degree,
        aggregation=AGGREGATIONS[seed % 3],
        num_targets=rng.choice([2, 40, 1100]),
    )
    case.edges = case.edges.astype(rng.choice(["int32", "int64"]))
    # Near ties for the maximum fall differently in float32.
    case.check("float32" if seed % 2 and seed % 3 != 2 else "float64")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "shape",
    [
        {"kernel_size": (3, 2, 2, 3, 2, 2), "edges": 40},
        {"kernel_size": (2,) * 8, "edges": 20},
        {"kernel_size": (4, 4, 5, 4), "degree": 3, "edges": 20},
        {"kernel_size": (2,), "channels": (301, 9), "nodes": 600, "edges": 3000, "signals": (2,)},
        {"kernel_size": (2, 2), "channels": (150, 290), "nodes": 250, "edges": 700},
        {"kernel_size": (2, 2), "channels": (6, 20), "nodes": 3000, "edges": 20000, "aggregation": "mean"},
        {"kernel_size": (3, 3), "channels": (1, 20), "nodes": 700, "edges": 6000, "signals": (2,)},
        {"aggregation": "max", "signals": (2,)},
        {"kernel_size": (6, 6), "channels": (40, 24), "nodes": 45, "edges": 300, "signals": (7,)},
    ],
    ids=[
        "6-d",
        "8-d",
        "cubic",
        "narrowing",
        "wide",
        "large",
        "one-channel",
        "max",
        "signals",
    ],
)
def test_special_shapes_agree(rng, shape, dtype):
    Case(rng, **shape).check(dtype)


def test_more_weights_in_use_than_the_cpu_has_buckets(rng):
    case = Case(rng, edges=20_000, channels=(2, 3), kernel_size=(40, 40, 40))
    sources, targets = case.edges.T

    def tap_by_tap(x, weight, pseudo):
        basis, index = spline_basis(pseudo, 40)
        messages = tf.einsum("es,ei,esio->eo", basis, tf.gather(x, sources), tf.gather(weight, index))
        return tf.math.unsorted_segment_sum(messages, targets, len(x))

    assert_agree(case.ours, tap_by_tap, case.arrays)


@pytest.mark.parametrize("end", [0, 1], ids=["source", "target"])
def test_edges_sorted_by_one_end(rng, end):
    case = Case(rng, nodes=90, edges=150, aggregation="mean")
    case.edges = case.edges[np.argsort(case.edges[:, end])]
    case.check()


@pytest.mark.parametrize("channels", [(2, 150), (150, 2), (140, 140)])
@pytest.mark.parametrize("watched", [[0], [1], [2]], ids=["x", "weight", "pseudo"])
def test_each_gradient_alone(rng, watched, channels):
    Case(rng, channels=channels, aggregation="mean").check(watched=watched)


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_gradients_match_finite_differences(rng, degree, aggregation):
    options = {"degree": degree, "aggregation": aggregation, "is_open_spline": [True, False]}
    case = Case(rng, nodes=4, edges=7, channels=(2, 2), kernel_size=(4, 2), **options)
    assert_matches_finite_differences(case.ours, case.arrays)


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
@pytest.mark.parametrize("end", [0, 1], ids=["source", "target"])
def test_hub(rng, aggregation, end):
    case = Case(rng, nodes=2000, edges=100_000, channels=(2, 3), kernel_size=(2, 2), aggregation=aggregation)
    case.edges[:, end] = 1234
    case.check()


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
@pytest.mark.parametrize(
    "empty",
    [{"edges": 0}, {"edges": 0, "nodes": 0}, {"signals": (0,)}, {"channels": (0, 3)}, {"channels": (3, 0)}],
)
def test_empty_inputs_give_zeros(form, rng, aggregation, empty):
    case = Case(rng, aggregation=aggregation, **empty)
    out, *gradients = value_and_gradients(case.ours, case.arrays)
    assert out.shape == (*case.arrays[0].shape[:-1], case.arrays[1].shape[-1])
    assert [g.shape for g in gradients] == [a.shape for a in case.arrays]
    assert not any(array.any() for array in (out, *gradients))


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_a_nan_reaches_only_its_neighbours(form, rng, aggregation):
    case = Case(rng, aggregation=aggregation)
    case.arrays[0][3] = np.nan
    reached = np.isin(np.arange(30), case.edges[case.edges[:, 0] == 3, 1])
    assert (np.isnan(case.ours(*case.arrays)) == reached[:, None]).all()


def test_results_are_bitwise_deterministic_across_threads(rng):
    case = Case(rng, nodes=4000, edges=30_000, channels=(16, 24), aggregation="mean")
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: value_and_gradients(case.ours, case.arrays, "float32"), range(6)))
    assert len({b"".join(array.tobytes() for array in run) for run in runs}) == 1


def test_tf32_stays_within_its_precision(rng, tf32):
    Case(rng, nodes=300, edges=2000, channels=(70, 90)).check("float32", tolerance=3e-3)


@pytest.mark.parametrize("aggregation", ["mean", "max"])
def test_gradient_through_a_function_of_unknown_shapes(rng, aggregation):
    case = Case(rng, aggregation=aggregation)
    traced = tf.function(case.ours, input_signature=[tf.TensorSpec(None, tf.float64)] * 3)
    assert_agree(traced, case.reference, case.arrays)


def test_gradient_through_a_loop_and_jacobian(rng):
    case = Case(rng, nodes=5, edges=12, channels=(2, 2))

    @tf.function
    def looped(x, weight, pseudo):
        return tf.while_loop(
            lambda _: True, lambda y: [case.ours(y, weight, pseudo)], [x], maximum_iterations=2
        )[0]

    assert_agree(looped, lambda x, *rest: case.reference(case.reference(x, *rest), *rest), case.arrays)
    x = tf.constant(case.arrays[0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        out = case.ours(x, *case.arrays[1:])
    assert_close(np.tensordot(tape.jacobian(out, x), x, 2), out, 1e-12)


def test_static_shape_is_inferred(form):
    specs = [tf.TensorSpec((4, 9, 3)), tf.TensorSpec((None, 2), tf.int32), tf.TensorSpec((None, 2))]
    for num_targets, rows in (None, 9), (6, 6):
        conv = tf.function(
            lambda *graph, n=num_targets: spline_conv(*graph, tf.ones((25, 3, 7)), 5, num_targets=n)
        )
        assert conv.get_concrete_function(*specs).output_shapes == (4, rows, 7)


def test_a_tape_computes_only_the_gradients_it_needs(rng):
    case = Case(rng)

    @tf.function
    def weight_gradient(x, weight, pseudo):
        with tf.GradientTape() as tape:
            tape.watch(weight)
            out = case.ours(x, weight, pseudo)
        return tape.gradient(out, weight)

    graph = weight_gradient.get_concrete_function(*case.arrays).graph
    (op,) = [op for op in graph.get_operations() if op.type.startswith("TfSpline") and "Grad" in op.type]
    assert op.get_attr("needed") == [False, True]
