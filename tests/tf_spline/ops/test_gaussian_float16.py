"""Float16 through the Gaussian ops, with values near either end of its range.

A GPU rounds intermediates to float16, so these tests matter there, or under `./build.sh simulate`.
"""

import numpy as np
import pytest
import tensorflow as tf

from tests.support import gaussian_reference as reference
from tf_spline import ops

OPTIONS = {"sigma": 3.0, "order": 1, "truncate": 2}
ROUNDING, SPACING = 2.0**-11, 2.0**-24  # float16's unit roundoff and subnormal spacing


def assert_rounded_once(name, arrays, make_out_grad, **options):
    """The value and gradients are within a few rounding errors of float64, subnormals included."""

    def run(module, tensors):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            out = getattr(module, name)(*tensors, **OPTIONS | options)
        out_grad = tf.cast(make_out_grad(out.shape).astype("float16"), out.dtype)
        return [each.numpy() for each in (out, *tape.gradient(out, tensors, out_grad))]

    narrow = [tf.constant(array, dtype) for array, dtype in zip(arrays, ("float16", "float32"), strict=False)]
    expected = run(reference, [tf.cast(tensor, "float64") for tensor in narrow])
    for ours, theirs in zip(run(ops, narrow), expected, strict=True):
        tolerance = 4 * ROUNDING * np.abs(theirs).max() + (SPACING / 2 if ours.dtype == "float16" else 0)
        np.testing.assert_allclose(ours.astype(float), theirs, rtol=0, atol=tolerance)


# These cover every code path: filtering first or multiplying first, and planar or interleaved.
@pytest.mark.parametrize(("channels", "filters", "strides"), [(1, 40, 1), (40, 1, 1), (8, 8, 1), (8, 8, 2)])
@pytest.mark.parametrize(
    ("x_size", "kernel_size", "grad_size"),
    [(1, 1, 1e-6), (1e-6, 1e3, 1), (1e3, 1e-7, 1e3), (1e-3, 1e6, 1e-4)],
    ids=["small-gradient", "small-input", "small-weights", "large-weights"],
)
def test_structured_conv(rng, channels, filters, strides, x_size, kernel_size, grad_size):
    x, kernel = rng.normal(size=(1, 14, 15, channels)), rng.normal(size=(3, channels, filters))

    def out_grad(shape):
        return grad_size * np.random.default_rng(1).normal(size=shape)

    assert_rounded_once("structured_conv", [x_size * x, kernel_size * kernel], out_grad, strides=strides)


@pytest.mark.parametrize("size", [3e-7, 1e4])
def test_gaussian_basis(rng, size):
    def values(shape):
        return size * np.random.default_rng(1).uniform(-1, 1, shape)

    assert_rounded_once("gaussian_basis", [values((1, 6, 7, 8, 2))], values, sigma=1.0, order=2)


def test_responses_past_the_range_need_not_overflow_the_result():
    def wave(shape):
        return np.broadcast_to(np.cos(np.pi / 2 * np.arange(shape[1]))[:, None], shape)

    arrays = 6e4 * wave((1, 40, 1)), np.full((7, 1, 16), 1e-3)
    assert_rounded_once("structured_conv", arrays, wave, sigma=1.5, order=6, truncate=6)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_an_overflow_shows_in_its_own_image_only(bad):
    x = np.full((2, 9, 9, 1), 0.5, "float16")
    x[0, 4, 4] = bad
    out, alone = (ops.structured_conv(images, np.ones((3, 1, 2)), **OPTIONS).numpy() for images in (x, x[1:]))
    assert not np.isfinite(out[0]).any()
    np.testing.assert_array_equal(out[1:], alone)
