"""Comparisons that the tests of all ops share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

ROOT = Path(__file__).parents[2]
TOLERANCE = {"float32": 2e-5, "float64": 1e-11}


def seeds(**count_of_form):
    """Runs a test of `form` and `seed` with this many seeds for each form. The portable ones are slower."""
    cases = [(form, seed) for form, count in count_of_form.items() for seed in range(count)]
    return pytest.mark.parametrize(("form", "seed"), cases, indirect=["form"])


def value_and_gradients(function, arrays, dtype="float64", watched=None):
    """The function's value, then the gradients of a fixed random projection of it."""
    tensors = [tf.constant(array, dtype) for array in arrays]
    leaves = tensors if watched is None else [tensors[i] for i in watched]
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        value = function(*tensors)
    projection = tf.constant(np.random.default_rng(1).normal(size=value.shape), value.dtype)
    gradients = tape.gradient(value, leaves, projection, unconnected_gradients="zero")
    return [tf.convert_to_tensor(tensor).numpy() for tensor in (value, *gradients)]


def assert_close(actual, expected, tolerance):
    """Within `tolerance` of the largest expected magnitude, or of 1."""
    assert np.shape(actual) == np.shape(expected)
    scale = np.abs(expected).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, equal_nan=False)


def assert_agree(function, reference, arrays, dtype="float64", watched=None, tolerance=None):
    """Values and gradients agree with those of a reference, which runs in float64 on the same inputs."""
    arrays = [np.asarray(array, dtype).astype("float64") for array in arrays]
    actual = value_and_gradients(function, arrays, dtype, watched)
    expected = value_and_gradients(reference, arrays, "float64", watched)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.dtype == dtype
        assert_close(ours, theirs, tolerance or TOLERANCE[dtype])


def assert_matches_finite_differences(function, arrays):
    exact, numerical = tf.test.compute_gradient(
        function, [tf.constant(a, "float64") for a in arrays], delta=1e-6
    )
    for ours, theirs in zip(exact, numerical, strict=True):
        assert_close(ours, theirs, 1e-7)


def assert_second_order(function, arrays, wrap=lambda function: function):
    """A nonlinear loss's Hessian, times a random direction, matches finite differences of its gradient."""
    rng = np.random.default_rng(2)
    directions = [tf.constant(rng.normal(size=np.shape(array))) for array in arrays]

    def gradients(leaves):
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            loss = tf.reduce_sum(tf.sin(function(*leaves)))
        return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, leaves)]

    @wrap
    def hessian_product(leaves):
        with tf.GradientTape() as tape:
            tape.watch(leaves)
            first = gradients(leaves)
        return tape.gradient(first, leaves, directions)

    def moved(step):
        return [tf.constant(a, "float64") + step * d for a, d in zip(arrays, directions, strict=True)]

    for ours, *ends in zip(
        hessian_product(moved(0)), gradients(moved(1e-6)), gradients(moved(-1e-6)), strict=True
    ):
        assert_close(tf.convert_to_tensor(ours), (ends[0] - ends[1]) / 2e-6, 1e-6)


def run_python(*arguments, **options):
    """Runs a fresh interpreter in the project's root, and returns what it printed."""
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
