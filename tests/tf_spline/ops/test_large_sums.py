"""Sums of millions of terms in float32, and their gradients, in the spline convolution and the graph layers.

Most inputs are constant over long runs, so that rounding errors add up instead of cancelling.
"""

import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf

from tf_spline import layers, ops

MANY = 2**21 + 77
TOLERANCE = 2e-5
PORTABLE = pytest.mark.parametrize("form", ["portable"], indirect=True)


def two_runs(rows, channels, first, second):
    values = np.where(np.arange(rows) < rows // 3, first, second)[:, None] * np.linspace(1, 2, channels)
    return values.astype("float32")


def results(function, leaves, out_grad):
    """The function's value, and its gradient for each leaf."""
    leaves = [leaf.value if hasattr(leaf, "value") else tf.constant(leaf) for leaf in leaves]
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        out = function(*leaves)
    return [out, *tape.gradient(out, leaves, tf.constant(out_grad, out.dtype))]


def assert_accurate(actual, expected):
    for ours, exact in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=TOLERANCE)


def exact_conv(x, weight, edges, basis, scale, out_grad):
    """For edges that share one basis, `[K]`. Returns the output and the gradients of `x` and `weight`."""
    counts = scipy.sparse.csr_array((scale, edges.T[::-1]), (len(out_grad), len(x)))
    matrix, sums = np.tensordot(basis, weight, 1), counts @ x
    return sums @ matrix, counts.T @ out_grad @ matrix.T, np.multiply.outer(basis, sums.T @ out_grad)


def check_conv(rng, edges, channels, kernel_size, aggregation):
    sources, targets = edges.max(0) + 1
    x, out_grad = two_runs(sources, channels[0], 0.1, 0.7), two_runs(targets, channels[1], 0.3, 0.9)
    weight = rng.uniform(1, 2, (kernel_size, *channels)).astype("float32")
    pseudo = np.full((len(edges), 1), 0.3 / (kernel_size - 1), "float32")
    basis = np.pad([0.7, 0.3], (0, kernel_size - 2))
    scale = 1 / np.bincount(edges[:, 1])[edges[:, 1]] if aggregation == "mean" else np.ones(len(edges))

    def conv(x, weight):
        return ops.spline_conv(x, edges, pseudo, weight, kernel_size, True, 1, aggregation, targets)

    assert_accurate(
        results(conv, [x, weight], out_grad), exact_conv(x, weight, edges, basis, scale, out_grad)
    )


# Together, these cover every algorithm of each form.
SHAPES = pytest.mark.parametrize(("channels", "kernel_size"), [((1, 1), 2), ((3, 1), 2), ((5, 5), 70)])


@SHAPES
@pytest.mark.parametrize(("end", "aggregation"), [(0, "sum"), (1, "mean")], ids=["source", "target"])
def test_a_hub(form, rng, channels, kernel_size, end, aggregation):
    edges = np.stack([np.arange(MANY) % 10_000] * 2, 1)
    edges[np.arange(MANY) % 16 > 0, end] = 5
    edges[:10_000, 1 - end], edges[:10_000, end] = np.arange(10_000), np.arange(10_000)
    check_conv(rng, edges, channels, kernel_size, aggregation)


@SHAPES
def test_the_weight_gradient_over_many_nodes(form, rng, channels, kernel_size):
    check_conv(rng, np.stack([np.arange(MANY)] * 2, 1), channels, kernel_size, "sum")


def test_the_gradient_of_a_source_with_many_targets(form, rng):
    check_conv(rng, np.stack([np.zeros(MANY, int), np.arange(MANY)], 1), (1, 1), 2, "sum")


def test_gradients_over_many_signals(form):
    signals = 200_000
    x, weight = np.full((signals, 1, 1), 0.1, "float32"), np.array([[[1]], [[3]]], "float32")

    def conv(weight, pseudo):
        return ops.spline_conv(x, [[0, 0]], pseudo, weight, 2)

    _, weight_grad, pseudo_grad = results(conv, [weight, np.float32([[0.25]])], 7 * x)
    assert_accurate(weight_grad[:, 0, 0], [0.75 * 0.07 * signals, 0.25 * 0.07 * signals])
    assert_accurate(pseudo_grad[0], [2 * 0.07 * signals])


def test_the_weight_gradient_of_weighting(form):
    x, out_grad = two_runs(MANY, 2, 0.1, 0.7), two_runs(MANY, 3, 0.3, 0.9)
    basis, index = np.full((MANY, 1), 0.5, "float32"), np.ones((MANY, 1), "int32")
    weighting = lambda weight: ops.spline_weighting(x, weight, basis, index)  # noqa: E731
    _, weight_grad = results(weighting, [np.ones((2, 2, 3), "float32")], out_grad)
    assert_accurate(weight_grad, [np.zeros((2, 3)), 0.5 * x.T.astype(float) @ out_grad])


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_the_gradients_of_the_root_and_the_bias(dtype):
    x, out_grad = (
        two_runs(MANY, 2, *runs).astype("float16").astype(float) for runs in [(0.1, 0.7), (0.3, 0.9)]
    )
    layer, inputs = layers.SplineConv(2, 2, dtype=dtype), [x, np.zeros((0, 2), int), np.zeros((0, 1))]
    layer.build([each.shape for each in inputs])
    _, *gradients = results(lambda *_: layer(inputs), [layer.root_kernel, layer.bias], out_grad)
    assert_accurate(gradients, [x.T @ out_grad, out_grad.sum(0)])


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_global_pooling(form, reduction):
    x, counts = two_runs(MANY, 2, 0.1, 0.7), np.array([5, 0, MANY - 305, 300])
    sums = np.array([part.sum(0, float) for part in np.split(x, np.cumsum(counts)[:-1])])
    expected = sums / np.maximum(counts, 1)[:, None] if reduction == "mean" else sums
    assert_accurate(layers.GlobalGraphPool(reduction)([x, counts]), expected)


@pytest.mark.parametrize("mean", [0, 1e3, 1e6])
@pytest.mark.parametrize("counts", [[300, MANY - 300], [4] * (MANY // 4)], ids=["one-large", "many-small"])
def test_normalization(form, rng, mean, counts):
    x = (mean + rng.normal(size=(sum(counts), 1))).astype("float32")
    out_grad = (0.1 + 0.7 * (x > mean)).astype("float32")
    layer, counts = layers.GraphNormalization(epsilon=0.1), np.array(counts)
    layer.build([x.shape, counts.shape])
    out, x_grad, *weight_grads = results(
        lambda x, *_: layer([x, counts]), [x, layer.gamma, layer.beta], out_grad
    )

    def means(values):
        return np.repeat(
            np.add.reduceat(values[:, 0], np.cumsum(counts) - counts, dtype=float) / counts, counts
        )[:, None]

    deviations = np.sqrt(means((x - means(x)) ** 2) + 0.1)
    expected = (x - means(x)) / deviations
    expected_grad = (out_grad - means(out_grad) - expected * means(out_grad * expected)) / deviations
    np.testing.assert_allclose(out, expected, atol=TOLERANCE, rtol=TOLERANCE)
    np.testing.assert_allclose(x_grad, expected_grad, atol=TOLERANCE)
    assert_accurate(weight_grads, [(out_grad * expected).sum(0), out_grad.sum(0, float)])


@PORTABLE
def test_the_gradient_of_positions_at_a_hub(form):
    edges, positions = np.tile([[0, 1]], (MANY, 1)), np.float32([[0], [1]])
    layer = layers.Cartesian(max_value=2)
    _, gradient = results(lambda p: layer([p, edges, np.array([2])]), [positions], np.full((MANY, 1), 0.4))
    assert_accurate(gradient[:, 0], [0.1 * MANY, -0.1 * MANY])


@PORTABLE
@pytest.mark.parametrize("shape", [(2**16, 32, 1), (1, 2**21, 1), (2, 16, 2**16, 1)])
def test_the_gradients_of_a_structured_convolution(form, shape):
    waves = np.cos(np.pi / 4 * np.indices(shape[1:]).sum(0)).astype("float32")
    x = np.broadcast_to(waves + np.float32(0.1), shape)

    def gradients(dtype):
        make = layers.StructuredConv1D if len(shape) == 3 else layers.StructuredConv2D
        layer = make(1, 1.5, 0, learn_sigma=True, kernel_initializer="ones", dtype=dtype)
        layer.build(shape)
        return results(lambda *_: layer(x), layer.trainable_weights, x)[1:]

    assert_accurate(gradients("float32"), gradients("float64"))
