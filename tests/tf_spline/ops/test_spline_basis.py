"""`spline_basis` and `spline_weighting` against the float64 reference."""

import math

import numpy as np
import pytest
import tensorflow as tf

from tests.support import spline_reference
from tests.support.checks import (
    assert_agree,
    assert_close,
    assert_matches_finite_differences,
    value_and_gradients,
)
from tf_spline.ops import spline_basis, spline_weighting


def dense_basis(pseudo, kernel_size, *options):
    basis, weight_index = spline_basis(pseudo, kernel_size, *options)
    return tf.einsum("es,esk->ek", basis, tf.one_hot(weight_index, math.prod(kernel_size), dtype=basis.dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize(
    "grid", [((5,), (True,)), ((1, 2), (False, False)), ((4, 3, 6), (True, False, True))], ids=str
)
def test_basis_agrees(form, rng, grid, degree, dtype):
    pseudo = rng.random((60, len(grid[0]))) + rng.integers(-2, 3, (60, 1)) * ~np.array(grid[1])
    assert_agree(
        lambda u: dense_basis(u, *grid, degree),
        lambda u: spline_reference.dense_basis(u, *grid, degree),
        [pseudo],
        dtype,
    )


def test_dimension_zero_runs_fastest(form):
    basis, weight_index = spline_basis([[0.125, 0.5]], kernel_size=(3, 4))
    assert weight_index.numpy().tolist() == [[3, 4, 6, 7]]
    assert basis.numpy().tolist() == [[0.375, 0.125, 0.375, 0.125]]


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_ends_belong_to_the_outer_cells(form, degree):
    ends, inside = [[0], [1], [-9e-5], [1 + 9e-5]], [[1e-10], [1 - 1e-10]] * 2
    at_ends, within = (
        value_and_gradients(lambda u: dense_basis(u, (5,), True, degree), [u]) for u in (ends, inside)
    )
    for actual, expected in zip(at_ends, within, strict=True):
        assert_close(actual, expected, 1e-7)


def test_a_closed_dimension_wraps_any_finite_value(form):
    pseudo = tf.constant([[0.0], [1.0], [-1e-20], [3e38], [-3e38]])
    assert_close(dense_basis(pseudo, (4,), False), [[1, 0, 0, 0]] * 5, 1e-7)


def weighting_reference(weight_index):
    return lambda x, weight, basis: tf.einsum("es,ei,esio->eo", basis, x, tf.gather(weight, weight_index))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("edges", "taps", "channels"), [(1, 1, (1, 1)), (700, 3, (17, 33)), (90, 8, (140, 3))]
)
def test_weighting_agrees(form, rng, edges, taps, channels, dtype):
    weight_index = rng.integers(0, 6, (edges, taps))
    arrays = [rng.normal(size=shape) for shape in [(edges, channels[0]), (6, *channels), (edges, taps)]]
    for watched in None, [0], [1], [2]:
        reference = weighting_reference(weight_index)
        assert_agree(lambda *a: spline_weighting(*a, weight_index), reference, arrays, dtype, watched)


def test_basis_then_weighting_match_finite_differences(rng):
    arrays = [rng.normal(size=(5, 2)), rng.normal(size=(9, 2, 3)), rng.random((5, 2))]
    assert_matches_finite_differences(
        lambda x, w, u: spline_weighting(x, w, *spline_basis(u, 3, degree=2)), arrays
    )


def test_no_edges(form):
    arrays = [np.ones((0, 2)), np.ones((9, 2, 3)), np.ones((0, 2))]
    out, _, weight_grad, _ = value_and_gradients(
        lambda x, w, u: spline_weighting(x, w, *spline_basis(u, 3)), arrays
    )
    assert out.shape == (0, 3)
    assert weight_grad.shape == (9, 2, 3) and not weight_grad.any()
