import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_close, assert_matches_finite_differences, value_and_gradients
from tf_spline.layers import LocalResponseNormalization


@pytest.mark.parametrize(("radius", "beta"), [(4, 0.75), (1, 0.5), (7, 0.75)])
def test_it_equals_tensorflows_op_after_a_round_trip(rng, radius, beta):
    config = keras.saving.serialize_keras_object(LocalResponseNormalization(radius, 1.5, 0.3, beta))
    layer = keras.saving.deserialize_keras_object(config)
    arrays = [rng.normal(size=(2, 3, 4, 6))]
    expected = value_and_gradients(lambda x: tf.nn.lrn(x, radius, 1.5, 0.3, beta), arrays, "float32")
    for ours, theirs in zip(value_and_gradients(layer, arrays, "float32"), expected, strict=True):
        assert_close(ours, theirs, 1e-5)


def test_gradients_in_float64_at_another_rank(rng):
    layer = LocalResponseNormalization(1, alpha=0.5, dtype="float64")
    assert_matches_finite_differences(layer, [rng.normal(size=(2, 2, 5))])


def test_squares_do_not_overflow_in_half_precision():
    out = LocalResponseNormalization(0, bias=1, alpha=1, beta=0.5, dtype="mixed_float16")(
        np.array([[1000.0]])
    )
    assert out.dtype == "float16" and out.numpy() == 1


@pytest.mark.parametrize("option", [{"radius": -1}, {"bias": 0}, {"alpha": np.nan}, {"beta": [1, 2]}])
def test_a_bad_option_is_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        LocalResponseNormalization(**option)
