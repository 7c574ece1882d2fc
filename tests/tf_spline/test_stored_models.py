"""What earlier releases stored still opens, and gives the same outputs. `stored_models.py` adds a release."""

import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_close
from tests.support.stored_models import STORED
from tf_spline import layers

RELEASES = sorted(STORED.iterdir())


@functools.cache
def keras_model(folder):
    return keras.saving.load_model(folder / "model.keras")


@pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
def test_stored_models_give_their_stored_outputs(folder):
    inputs, expected = (dict(np.load(folder / name)) for name in ("inputs.npz", "outputs.npz"))
    saved = tf.saved_model.load(folder / "saved_model")
    for outputs in keras_model(folder)(inputs), saved.serve(inputs):
        assert outputs.keys() == expected.keys()
        for name, value in expected.items():
            assert outputs[name].dtype == value.dtype, name
            assert_close(outputs[name].numpy(), value, 2e-3 if value.dtype == "float16" else 2e-5)


def test_every_layer_is_stored():
    stored = {type(layer).__name__ for folder in RELEASES for layer in keras_model(folder).layers}
    assert set(layers.__all__) <= stored, "Add the new layer to tests/support/stored_models.py, and run that."
