"""Rejects the data, models and callbacks for which sharded training would differ from one device's."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import keras
import tensorflow as tf

from tf_spline import keras_internals
from tf_spline.data import MaskedLabels
from tf_spline.distribute import shards, workers
from tf_spline.graph_model import GraphModel

_STRATEGIES = tf.distribute.MirroredStrategy, tf.distribute.MultiWorkerMirroredStrategy
_CHIEF_CALLBACKS = keras.callbacks.ModelCheckpoint, keras.callbacks.CSVLogger, keras.callbacks.TensorBoard


def check_data(data: Any, steps: int | None) -> None:
    if not isinstance(data, tf.data.Dataset):
        raise TypeError(f"The data must be a tf.data.Dataset of batches. Received a {type(data).__name__}.")
    spec = _unmasked(data.element_spec)
    if not isinstance(spec, tuple) or len(spec) not in (2, 3):
        raise ValueError(f"A batch must be (inputs, labels) or (inputs, labels, weights). Received: {spec}")
    if any(tf.nest.is_nested(each) and not isinstance(each, Mapping) for each in spec[1:]):
        raise ValueError(f"The labels of several outputs must be a dict by task. Received: {spec[1:]}")
    for each in tf.nest.flatten(spec):
        if not isinstance(each, tf.TensorSpec) or not each.shape.rank:
            raise ValueError(f"A batch must hold dense tensors of a known rank above 0. Received: {each}")
    shards.is_graph_batch(spec[0])
    if steps is None and data.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The data set is infinite, so its number of steps must be given.")
    if steps is not None and steps < 1:
        raise ValueError(f"The number of steps must be positive. Received: {steps}")


def check_and_build(model: keras.Model, data: tf.data.Dataset) -> None:
    """Checks the model, and creates the variables that Keras creates lazily, such as the optimizer's."""
    if not model.compiled or model.loss is None:
        raise ValueError("Compile the model with a loss, inside `strategy.scope()`.")
    strategy = model.distribute_strategy
    with strategy.scope():
        if tf.distribute.has_strategy() and not isinstance(strategy, _STRATEGIES):
            raise ValueError(
                f"{type(strategy).__name__} is not supported. Use MirroredStrategy or "
                "MultiWorkerMirroredStrategy."
            )
        _check_layers(model)
        _check_scope(model)
        keras_internals.build_for_batch(model, _unmasked(data.element_spec))
        _check_scope(model)
    has_tasks = tf.nest.is_nested(data.element_spec[1])
    for path, loss, *_ in keras_internals.flat_losses(keras_internals.loss_container(model)):
        if (path or has_tasks) and not (has_tasks and isinstance(model, GraphModel)):
            raise ValueError(
                "Named or several outputs need a `tf_spline.GraphModel`, and a dict of labels by task."
            )
        if loss.reduction in (None, "none"):
            raise ValueError(f"The loss {loss.name} has no reduction. Give it a sum or a mean.")


def forbid_variable_creation(_: Any, name: str | None = None, **__: Any) -> NoReturn:
    """A creator for `tf.variable_creator_scope` that always raises."""
    raise ValueError(
        f"The variable {name} cannot be created during a distributed step. If a layer calls `keras.random`, "
        "it must pass a `SeedGenerator` of its own."
    )


def local_callbacks(model: keras.Model, callbacks: Sequence[keras.callbacks.Callback]) -> list:
    """Returns this worker's callbacks. Only the chief keeps those that write files."""
    strategy = model.distribute_strategy
    if not workers.has_several_workers(strategy):
        return list(callbacks)
    if any(isinstance(each, keras.callbacks.BackupAndRestore) for each in callbacks):
        raise ValueError(
            "BackupAndRestore does not support several workers. Use ModelCheckpoint and `initial_epoch`."
        )
    return [
        each
        for each in callbacks
        if strategy.extended.should_checkpoint or not isinstance(each, _CHIEF_CALLBACKS)
    ]


def _unmasked(spec: Any) -> Any:
    return tf.nest.map_structure(lambda each: each.values if each.value_type is MaskedLabels else each, spec)


def _check_layers(model: keras.Model) -> None:
    for name in ("train_step", "test_step", "compute_loss"):
        if getattr(type(model), name) not in (getattr(keras.Model, name), getattr(GraphModel, name)):
            raise ValueError(f"A model that overrides `{name}` cannot be distributed.")
    if model.run_eagerly:
        raise ValueError("A model compiled with `run_eagerly` cannot be distributed.")
    for layer in keras_internals.all_layers(model):
        if isinstance(layer, keras.layers.Masking) or getattr(layer, "mask_zero", False):
            raise ValueError(f"The Keras mask of {layer.name} cannot be distributed. Use sample weights.")
        if getattr(layer, "stateful", False):
            raise ValueError(f"The stateful layer {layer.name} cannot be distributed.")


def _check_scope(model: keras.Model) -> None:
    optimizer_variables = model.optimizer.variables if model.optimizer else []
    for variable in (*model.variables, *optimizer_variables, *model.metrics_variables):
        if not model.distribute_strategy.extended.variable_created_in_scope(variable.value):
            raise ValueError(
                f"{variable.path} was created outside the strategy. Create the model, its optimizer and its "
                "metrics inside `strategy.scope()`, and compile it there."
            )
