"""The Gaussian ops against SciPy."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from scipy import ndimage

from tests.support import gaussian_reference as reference
from tests.support.checks import (
    assert_agree,
    assert_close,
    assert_matches_finite_differences,
    seeds,
    value_and_gradients,
)
from tf_spline.ops import gaussian_basis, structured_conv
from tf_spline.ops.gaussian import apply_bank
from tf_spline.ops.gaussian_bank import Bank
from tf_spline.ops.library import native


def check_both_ops(rng, shape, filters, dtype="float64", watched=None, tolerance=None, **options):
    terms = reference.terms(
        len(shape) - 2, options["sigma"], options["order"], options.get("smooth_every_scale", True)
    )
    x, kernel = rng.normal(size=shape), rng.normal(size=(len(terms), shape[-1], filters))
    assert_agree(
        lambda x: gaussian_basis(x, **options), lambda x: reference.gaussian_basis(x, **options), [x], dtype
    )
    assert_agree(
        lambda *both: structured_conv(*both, **options),
        lambda *both: reference.structured_conv(*both, **options),
        [x, kernel],
        dtype,
        watched,
        tolerance,
    )


@pytest.mark.parametrize("sizes", [(40,), (19, 23), (9, 14, 11), (2, 1), (1, 3, 2)], ids=str)
def test_every_term_is_scipys_gaussian_filter(form, rng, sizes):
    x, sigmas = rng.normal(size=(*sizes, 2)), (1.5, 0.8)
    responses = gaussian_basis(x[None], sigmas, order=4)[0].numpy().reshape(*sizes, -1, 2)
    terms = reference.terms(len(sizes), sigmas, 4)
    assert responses.shape[-2] == len(terms)
    for m, (sigma, orders) in enumerate(terms):
        options = {"radius": math.ceil(5 * sigma), "mode": "constant", "axes": range(len(sizes))}
        assert_close(
            responses[..., m, :],
            ndimage.gaussian_filter(x, sigma, orders, **options) * sigma ** sum(orders),
            1e-13,
        )


@seeds(native=60, portable=15)
def test_random_cases_agree(form, seed):
    rng = np.random.default_rng(seed)
    rank, padding = seed % 3 + 1, rng.choice(["same", "valid", "full"])
    discrete = rng.random() < 0.3
    options = {
        "sigma": rng.uniform(0.2 if discrete else 0.9, 1.6, rng.integers(1, 3)),
        "order": int(rng.integers(0, 7 if rank < 3 else 4)),
        "strides": rng.choice([1, 1, 2, 3, 11], rank) if rng.random() < 0.5 else 1,
        "padding": padding,
        "truncate": rng.uniform(0.5, 3),
        "spacing": rng.uniform(0.8, 1.2, rank),
        "discretization": "discrete" if discrete else "sampled",
        "smooth_every_scale": rng.random() < 0.6,
    }
    smallest = 2 * Bank.of(rank, **options).radii.max(0) * (padding == "valid")
    sizes = smallest + rng.integers(1, [0, 60, 20, 7][rank], rank)
    channels, filters = rng.choice([1, 2, 3, 8, 17, 40], 2)
    check_both_ops(
        rng, (rng.integers(1, 4), *sizes, channels), filters, rng.choice(["float32", "float64"]), **options
    )


@pytest.mark.parametrize("strides", [1, 2])
@pytest.mark.parametrize("padding", ["same", "valid", "full"])
@pytest.mark.parametrize(
    "shape", [(1, 1700, 3), (1, 90, 130, 50), (1, 8, 40, 830, 1), (5, 30, 40, 40, 6)], ids=str
)
def test_inputs_of_several_tiles_agree(rng, shape, padding, strides):
    order = 3 if len(shape) < 5 else 1
    check_both_ops(
        rng, shape, 5, "float32", sigma=(1, 0.8), order=order, truncate=3, padding=padding, strides=strides
    )


@pytest.mark.parametrize("channels", [(1, 70), (70, 1), (150, 140)])
@pytest.mark.parametrize("watched", [[0], [1]], ids=["x", "kernel"])
def test_each_gradient_alone(rng, watched, channels):
    check_both_ops(rng, (2, 6, 7, channels[0]), channels[1], watched=watched, sigma=1, order=2)


def test_tf32_stays_within_its_precision(rng, tf32):
    for strides in 1, 2:
        check_both_ops(rng, (2, 9, 11, 40), 70, "float32", tolerance=3e-3, sigma=1, order=2, strides=strides)


@pytest.mark.parametrize("discretization", ["sampled", "discrete"])
@pytest.mark.parametrize(("sizes", "strides"), [((7,), 1), ((4, 5), 2), ((3, 2, 3), 1)], ids=str)
def test_gradients_match_finite_differences(rng, sizes, strides, discretization):
    options = {"discretization": discretization, "smooth_every_scale": False, "strides": strides}
    bank = Bank.of(len(sizes), (1.5, 2), 5 - len(sizes), spacing=(1.1, 0.7, 1)[: len(sizes)], **options)
    x, kernel, sigma = (
        rng.normal(size=(1, *sizes, 2)),
        rng.normal(size=(len(bank.terms(bank.sigma)), 2, 1)),
        [0.9, 1.7],
    )
    assert_matches_finite_differences(lambda *leaves: apply_bank(bank, *leaves), [x, kernel, sigma])
    weights = rng.normal(size=len(kernel) * 2)
    assert_matches_finite_differences(
        lambda x, s: tf.tensordot(apply_bank(bank, x, sigma=s), weights, 1), [x, sigma]
    )


@pytest.mark.parametrize("sigma", [0.05, 0.5, 30])
def test_the_discrete_basis_differentiates_polynomials_at_any_scale(form, sigma):
    t = np.arange(-400.0, 401)
    for n in range(5):
        responses = gaussian_basis((t**n)[None, :, None], sigma, 4, truncate=12, discretization="discrete")
        assert responses[0, 400, n].numpy() == pytest.approx(math.factorial(n) * sigma**n, rel=1e-4)


@pytest.mark.parametrize(
    ("shape", "padding", "sizes"),
    [
        ((0, 5, 5, 2), "same", (5, 5)),
        ((2, 0, 5, 2), "same", (0, 5)),
        ((2, 0, 5, 2), "full", (8, 13)),
        ((2, 5, 5, 0), "same", (5, 5)),
    ],
)
def test_empty_inputs_give_zeros(form, shape, padding, sizes):
    x, kernel = np.ones(shape), np.ones((6, shape[-1], 3))
    fused = value_and_gradients(lambda *both: structured_conv(*both, 1, 2, padding=padding), [x, kernel])
    basis = value_and_gradients(lambda x: gaussian_basis(x, 1, 2, padding=padding), [x])
    assert (fused[0].shape, basis[0].shape) == ((shape[0], *sizes, 3), (shape[0], *sizes, 6 * shape[-1]))
    assert not any(array.any() for array in fused + basis)


def test_results_are_bitwise_deterministic_across_threads(rng):
    arrays = [rng.normal(size=(5, 30, 31, 12)), rng.normal(size=(6, 12, 20))]

    def run(_):
        return value_and_gradients(lambda *both: structured_conv(*both, 1.5, 2), arrays, "float32")

    with ThreadPoolExecutor(4) as pool:
        assert len({b"".join(a.tobytes() for a in arrays) for arrays in pool.map(run, range(6))}) == 1


def test_gradient_through_a_function_of_unknown_sizes(form, rng):
    specs = [tf.TensorSpec((None, None, 9, 2), tf.float64), tf.TensorSpec((6, 2, 3), tf.float64)]
    traced = tf.function(lambda *both: structured_conv(*both, 1, 2, strides=2), input_signature=specs)
    assert traced.get_concrete_function().output_shapes.as_list() == [None, None, 5, 3]
    arrays = [rng.normal(size=(2, 7, 9, 2)), rng.normal(size=(6, 2, 3))]
    assert_agree(traced, lambda *both: reference.structured_conv(*both, 1, 2, strides=2), arrays)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sigma": [[np.nan, 1]]}, "sigma must be positive"),
        ({"sigma": [[1, 1e300]]}, "at most 512"),
        ({"sigma": [[1, 0.5]]}, 'discretization="discrete"'),
        ({"sigma": [[1.0]]}, r"sigma must have shape \[1, 2\]"),
        ({"x": np.ones((1, 9, 2))}, "x must have rank 4"),
        ({"kernel": np.ones((5, 2, 3))}, r"kernel must have shape \[6, 2, \?\]"),
        ({"order": -1}, "order must be from 0 to 6"),
        ({"radius": [3, 513]}, "radius must be from 0 to 512"),
        ({"radius": [3]}, "one value per scale and axis"),
        ({"strides": [1, 0]}, "strides must be positive"),
        ({"slope_axis": 2}, "slope_axis"),
        ({"padding": "valid", "radius": [3, 5]}, "empty output: axis 2 has length 9"),
    ],
)
def test_raw_ops_refuse_bad_input(changes, message):
    inputs = {"x": np.ones((1, 9, 9, 2)), "sigma": np.ones((1, 2)), "kernel": np.ones((6, 2, 3))}
    inputs |= Bank.of(2, 1, 2).attributes() | changes
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        native.tf_spline_structured_conv(**inputs)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        native.tf_spline_structured_conv_grad(**inputs, out_grad=np.ones((1, 9, 9, 3)), needed=[True, True])
