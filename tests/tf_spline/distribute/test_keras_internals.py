"""Each private name of Keras still does what distributed training needs. A Keras upgrade fails here first."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_spline import distribute
from tf_spline.distribute import keras_internals

BATCH_SPEC = tf.TensorSpec((None, 2)), tf.TensorSpec((None, 1))


class Block(keras.Layer):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(1)

    def build(self, input_shape):
        self.dense.build(input_shape)

    def call(self, x):
        return self.dense(x)


@pytest.fixture
def model():
    model = keras.Sequential([Block()])
    model.compile("adam", "mse", loss_weights=0.5, metrics=["mae"])
    return model


def test_building_creates_all_variables_without_a_step(model):
    keras_internals.build_for_batch(model, BATCH_SPEC)
    assert [tuple(weight.shape) for weight in model.weights] == [(2, 1), (1,)]
    assert model.optimizer.built and model.optimizer.iterations == 0
    assert model.get_metrics_result() == {"loss": 0, "mae": 0}


def test_compiled_losses_are_loss_objects_with_their_weights(model):
    keras_internals.build_for_batch(model, BATCH_SPEC)
    [(path, loss, weight)] = keras_internals.compiled_losses(model)
    assert path == () and weight == 0.5 and isinstance(loss, keras.Loss)
    assert loss(np.zeros((1, 1)), np.full((1, 1), 3)) == 9


def test_all_layers_include_those_inside_a_custom_layer(model):
    assert {model, model.layers[0], model.layers[0].dense} <= set(keras_internals.all_layers(model))


def test_fit_resumes_at_the_epoch_that_backup_and_restore_found(model, tmp_path):
    def fit(epochs):
        data = tf.data.Dataset.from_tensors((tf.ones((1, 2)), tf.ones((1, 1))))
        backup = keras.callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False)
        return distribute.fit(model, data, epochs=epochs, callbacks=[backup], verbose=0).epoch

    assert keras_internals.restored_epoch(model) is None
    assert fit(2) == [0, 1] and fit(3) == [2]


@pytest.mark.parametrize(
    ("function", "attributes", "name"),
    [
        (keras_internals.compiled_losses, {}, "_compile_loss"),
        (keras_internals.compiled_losses, {"_compile_loss": object()}, "_flat_losses"),
        (lambda model: keras_internals.build_for_batch(model, BATCH_SPEC), {}, "_symbolic_build"),
        (keras_internals.all_layers, {}, "_flatten_layers"),
        (keras_internals.restored_epoch, {}, "_initial_epoch"),
    ],
)
def test_a_missing_name_is_reported_with_the_keras_version(function, attributes, name):
    with pytest.raises(RuntimeError, match=f"`{name}` of Keras, which Keras {keras.__version__} does not"):
        function(SimpleNamespace(**attributes))
