"""Shapes and values that reach each of the CUDA kernels' algorithms. The CPU must give the same results."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_close, value_and_gradients
from tests.support.spline_samples import Case
from tf_spline import ops

TOLERANCE = {"float16": 2**-9, "bfloat16": 2**-6, "float32": 2e-5, "float64": 1e-11}
HALF_PRECISION = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])


def assert_relatively_close(case, dtype, out_grad):
    """The output and the gradients of `x` and `weight`, each relative to its own largest value."""

    def run(conv, x, weight, pseudo, out_grad):
        with tf.GradientTape() as tape:
            tape.watch([x, weight])
            out = conv(x, weight, pseudo)
        results = [out, *tape.gradient(out, [x, weight], out_grad)]
        return [tf.cast(tf.convert_to_tensor(each), "float64").numpy() for each in results]

    full = "float64" if dtype == "float64" else "float32"
    types = dtype, full, full, dtype
    inputs = [tf.cast(array, type_) for array, type_ in zip([*case.arrays, out_grad], types, strict=True)]
    expected = run(case.reference, *(tf.cast(each, "float64") for each in inputs))
    for ours, exact in zip(run(case.ours, *inputs), expected, strict=True):
        # A result that is subnormal in float16 is only accurate to the smallest subnormal.
        floor = 2**-24 if dtype == "float16" and ours.shape != case.arrays[1].shape else 0
        np.testing.assert_allclose(ours, exact, rtol=0, atol=TOLERANCE[dtype] * np.abs(exact).max() + floor)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(
    "shape",
    [
        {"channels": (3, 70), "aggregation": "mean", "signals": (2,)},
        {"channels": (131, 6), "num_targets": 7},
        {"channels": (16, 16), "kernel_size": (2, 3), "is_open_spline": [False, True], "degree": 2},
    ],
    ids=["widening", "narrowing", "short-closed"],
)
def test_small_kernels_with_many_edges_per_node(rng, shape, dtype):
    case = Case(rng, **{"nodes": 20, "edges": 1200, "kernel_size": (3, 2)} | shape)
    case.edges[:700, 0], case.edges[500:, 1] = 3, 5
    out_shape = (*case.arrays[0].shape[:-2], case.options["num_targets"], shape["channels"][1])
    assert_relatively_close(case, dtype, rng.normal(size=out_shape))


@pytest.mark.parametrize("edges", [4097, 9000])
def test_several_blocks_sort_by_several_digits(rng, edges):
    Case(rng, nodes=70_000, edges=edges, channels=(1, 2), kernel_size=(20, 20), aggregation="mean").check()


def test_large_weights_with_one_crowded_cell(rng):
    x, weight = rng.normal(size=(2, 4, 24)), rng.normal(size=(15_000, 24, 24))
    edges, pseudo = rng.integers(4, size=(1500, 2)), np.append(np.full(1400, 0.5), rng.random(100))[:, None]
    basis, index = ops.spline_basis(pseudo.astype("float32"), len(weight))

    def ours(weight):
        return ops.spline_conv(x.astype("float32"), edges, pseudo, weight, len(weight), aggregation="sum")

    def tap_by_tap(weight):
        messages = tf.einsum(
            "es,bei,esio->ebo", basis.numpy().astype(float), x[:, edges[:, 0]], tf.gather(weight, index)
        )
        return tf.transpose(tf.math.unsorted_segment_sum(messages, edges[:, 1], 4), (1, 0, 2))

    actual, expected = (
        value_and_gradients(ours, [weight], "float32"),
        value_and_gradients(tap_by_tap, [weight]),
    )
    for each in zip(actual, expected, strict=True):
        assert_close(*each, TOLERANCE["float32"])


@HALF_PRECISION
@pytest.mark.parametrize("kernel_size", [(4, 4), (9, 9)], ids=["table", "cells"])
@pytest.mark.parametrize(
    ("end", "aggregation", "x", "out_grad"),
    [(1, "mean", 1, 1e-4), (0, "sum", 1, 1e-6), (1, "sum", 1e-6, 1), (1, "mean", 6e4, 1e-2)],
    ids=["mean-gradient", "small-gradients", "small-features", "large-features"],
)
def test_scales_and_messages_stay_in_range(rng, dtype, kernel_size, end, aggregation, x, out_grad):
    case = Case(rng, 4, 2000, (8, 8), kernel_size, degree=3, aggregation=aggregation)
    case.edges[:, end] = 2
    # Equal edges round identically. Large features give messages past float16's range, which nearly cancel.
    case.arrays[0][:] = x * np.array([[1], [1], [1], [-1 if x > 1 else 1]])
    case.arrays[1], case.arrays[2][:] = rng.uniform(0.1, 0.3, case.arrays[1].shape), 0.3
    assert_relatively_close(case, dtype, np.full((4, 8), out_grad))


@HALF_PRECISION
def test_a_row_that_spans_tiles_is_rounded_once(dtype):
    count = 2**20 + 2**19  # The first 2^20 messages sum to far more than float16 holds.
    sources = (np.arange(count) >= count // 2).astype("int32")
    edges = np.stack([np.append(sources, 0), np.ones(count + 1, "int32")], 1)
    x, weight = tf.constant([[1], [-1]], dtype), np.ones((20, 1, 1), "float32")
    out = ops.spline_conv(x, edges, np.zeros((count + 1, 1), "float32"), weight, 20, aggregation="sum")
    assert tf.cast(out, "float32").numpy().tolist() == [[0], [1]]


@pytest.mark.parametrize("count", [1500, 270_000])
def test_the_first_of_a_hubs_maxima_wins(rng, count):
    x = rng.integers(5, size=(3, count, 1)).astype("float32")
    x[0, 3 :: count // 5], x[1, count // 2 :: 300], x[2, -2] = 9, 9, 9
    edges = np.stack([np.arange(count), np.ones(count, int)], 1)
    edges[0, 1], edges[-1, 1] = 0, 2

    def conv(x):
        return ops.spline_conv(x, edges, np.zeros((count, 1)), np.ones((2, 1, 1)), 2, True, 1, "max", 3)

    out, x_grad = value_and_gradients(conv, [x], "float32")
    np.testing.assert_array_equal(out, np.stack([x[:, 0], np.full((3, 1), 9), x[:, -1]], 1))
    assert (np.nonzero(x_grad[:, 1:-1, 0])[1] + 1).tolist() == [3, count // 2, count - 2]
    x[0, count // 3] = np.nan
    assert np.isnan(conv(x[0])[:, 0]).tolist() == [False, True, False]


@pytest.mark.parametrize("kernel_size", [2, 20], ids=["table", "cells"])
def test_an_infinite_sum_at_a_hub_stays_infinite(kernel_size):
    edges = np.zeros((3000, 2), "int32")
    edges[700, 0] = 1
    x, weight = np.float32([[1], [np.inf]]), np.ones((kernel_size, 1, 1), "float32")
    out = ops.spline_conv(x, edges, np.full((3000, 1), 0.01), weight, kernel_size)
    assert out[0, 0] == np.inf
