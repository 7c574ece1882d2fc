"""Each private name of Keras still does what this package needs. A Keras upgrade fails here first."""

from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

from tf_spline import distribute, keras_internals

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
    [(path, loss, weight, _)] = keras_internals.flat_losses(keras_internals.loss_container(model))
    assert path == () and weight == 0.5 and isinstance(loss, keras.Loss)
    assert loss(np.zeros((1, 1)), np.full((1, 1), 3)) == 9


def test_flat_metrics_are_in_the_order_of_the_flattened_outputs():
    x = keras.Input((2,))
    model = keras.Model(x, {name: keras.layers.Dense(1, name=name)(x) for name in "ba"})
    assert keras_internals.loss_container(model) is None and keras_internals.metrics_container(model) is None
    model.compile(loss="mse", metrics={"a": "mae"}, weighted_metrics={"b": "mse"})
    keras_internals.build_for_batch(model, (BATCH_SPEC[0], dict.fromkeys("ab", BATCH_SPEC[1])))
    container = keras_internals.metrics_container(model)
    order = keras_internals.flatten_like_metrics(container, {"a": "a", "b": "b"})
    for metrics, output in zip(keras_internals.flat_metrics(container), "ab", strict=True):
        assert [name for name, each in zip(order, metrics, strict=True) if each] == [output]


def test_a_penalty_is_summed(model):
    assert keras_internals.reduce_penalty(model, tf.constant([1.0, 2.0])) == 3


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
    ("function", "name"),
    [
        (keras_internals.loss_container, "_compile_loss"),
        (keras_internals.flat_losses, "_flat_losses"),
        (keras_internals.metrics_container, "_compile_metrics"),
        (keras_internals.flat_metrics, "_flat_metrics"),
        (lambda owner: keras_internals.flatten_like_metrics(owner, []), "_flatten_y"),
        (lambda owner: keras_internals.reduce_penalty(owner, 0), "_aggregate_additional_loss"),
        (lambda owner: keras_internals.build_for_batch(owner, BATCH_SPEC), "_symbolic_build"),
        (keras_internals.all_layers, "_flatten_layers"),
        (keras_internals.restored_epoch, "_initial_epoch"),
    ],
)
def test_a_missing_name_is_reported_with_the_keras_version(function, name):
    with pytest.raises(RuntimeError, match=f"`{name}` of Keras, which Keras {keras.__version__} does not"):
        function(SimpleNamespace(compiled=True))
