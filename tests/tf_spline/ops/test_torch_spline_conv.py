"""Agreement with stored outputs of the authors' implementation, torch-spline-conv."""

import pytest
import tensorflow as tf

from tests.support.checks import assert_close
from tests.support.pyg import GRID, stored
from tf_spline.ops import spline_basis, spline_conv


@pytest.mark.parametrize("aggregation", ["sum", "mean"])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_values_and_gradients_agree(degree, aggregation):
    inputs, expected = stored("conv"), stored(f"conv-{aggregation}-{degree}")
    leaves = {name: tf.constant(inputs[name]) for name in ("x", "pseudo", "weight")}
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        x, pseudo, weight = leaves.values()
        out = spline_conv(x, inputs["edges"], pseudo, weight, *GRID, degree, aggregation)
    assert_close(out, expected["out"], 1e-11)
    for name, gradient in tape.gradient(out, leaves, tf.constant(inputs["out_grad"])).items():
        assert_close(gradient, expected[name], 1e-11)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_basis_agrees(degree):
    case = stored(f"basis-{degree}")
    basis, weight_index = spline_basis(case["pseudo"], *GRID, degree)
    assert_close(basis, case["basis"], 1e-13)
    assert_close(weight_index, case["weight_index"], 0)
