import numpy as np
import pytest
import tensorflow as tf
from scipy.stats import binned_statistic_dd

from tests.support.checks import assert_close, assert_matches_finite_differences
from tf_spline.layers import GridPool


@pytest.mark.parametrize("reduction", ["max", "mean", "sum"])
def test_it_agrees_with_scipy(form, rng, reduction):
    shape, bounds, counts = (3, 5), [(-1, 2), (0, 1)], np.array([30, 0, 8])
    x, positions = rng.normal(size=(38, 2)), rng.uniform([-1, 0, 0], [2, 1, 9], (38, 3))
    expected = np.zeros((3, *shape, 2))
    for graph, rows in ((0, slice(30)), (2, slice(30, 38))):
        binned = binned_statistic_dd(positions[rows, :2], list(x[rows].T), reduction, shape, bounds)
        expected[graph] = np.moveaxis(np.nan_to_num(binned.statistic), 0, -1)
    pool = GridPool(shape, bounds, reduction, dtype="float64")
    assert_close(pool([x, positions, counts]), expected, 1e-12)


@pytest.mark.parametrize("reduction", ["max", "mean"])
def test_gradient(rng, reduction):
    pool, positions = GridPool([2], (0, 1), reduction, dtype="float64"), np.array([[0.1], [0.9], [0.2]])
    assert_matches_finite_differences(
        lambda x: pool([x, positions, np.array([3])]), [rng.normal(size=(3, 1))]
    )


@pytest.mark.parametrize("dtype", ["int64", "float32"])
def test_borders_belong_to_the_upper_cell_and_outliers_to_the_nearest(dtype):
    pool = GridPool([49], (0, 49 * 3), "sum")
    positions = np.arange(-2, 49 * 3 + 1, dtype=dtype)[:, None]
    counts = tf.function(pool)([np.ones((150, 1), "float32"), positions, np.array([150])])
    assert counts.numpy().ravel().tolist() == [5] + [3] * 47 + [4]


@pytest.mark.parametrize(
    ("positions", "message"), [([[0.0], [np.nan]], "finite"), ([[0.0], [1], [2]], "a row per node")]
)
def test_bad_positions_are_named(positions, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        GridPool([2], (0, 1))([np.ones((2, 1)), np.array(positions), np.array([2])])


@pytest.mark.parametrize(
    ("shape", "bounds", "message"),
    [((0, 2), (0, 1), "shape"), ((2**13, 2**13), (0, 1), "cells"), ((2, 2), [(0, 0), (9, 9)], "low < high")],
)
def test_bad_arguments_are_named(shape, bounds, message):
    with pytest.raises(ValueError, match=message):
        GridPool(shape, bounds)
