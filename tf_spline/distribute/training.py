"""`fit` and `evaluate` for a model that was created under a `tf.distribute` strategy."""

from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from tf_spline import keras_internals
from tf_spline.data.labels import with_class_weights
from tf_spline.distribute import checks, workers
from tf_spline.distribute.batches import Batches
from tf_spline.distribute.step import by_output


def fit(
    model: keras.Model,
    data: tf.data.Dataset,
    *,
    epochs: int = 1,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_data: tf.data.Dataset | None = None,
    validation_steps: int | None = None,
    validation_freq: int = 1,
    class_weight: Mapping[int, float] | None = None,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
    verbose: int | str = "auto",
) -> keras.callbacks.History:
    """Trains as `model.fit` would on one device, with each batch divided among the strategy's replicas.

    Example:

    >>> with tf.distribute.get_strategy().scope():  # Or a MirroredStrategy's.
    ...     model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    ...     model.compile("sgd", "mse")
    >>> data = tf.data.Dataset.from_tensors(([[1.0], [2.0]], [1.0, 3.0]))
    >>> tf_spline.distribute.fit(model, data, verbose=0).history
    {'loss': [5.0]}

    Args:
        model: created and compiled in the scope of a `MirroredStrategy` or a `MultiWorkerMirroredStrategy`.
        data: whole batches of `(inputs, labels)` or `(inputs, labels, weights)`. Those of `graph_dataset` are
            split into whole graphs, and others into rows. Every worker must read the same batches.
            For a `GraphModel`, the labels may be a dict of tasks.
        epochs: the number of the last epoch.
        initial_epoch: how many epochs are already done.
        steps_per_epoch: by default, all of `data`. Otherwise an epoch continues where the last one ended.
        validation_data: batches like those of `data`.
        validation_steps: by default, all of `validation_data`.
        validation_freq: the number of epochs between validations.
        class_weight: a factor for the training loss of each listed class.
        callbacks: Keras's. `ModelCheckpoint`, `CSVLogger` and `TensorBoard` run only on the chief.
        verbose: 0 for silence, 1 for a progress bar, or 2 for a line per epoch.

    Returns:
        Keras's `History`, which is the same on all workers.
    """
    checks.check_data(data, steps_per_epoch)
    if class_weight:
        data = data.map(lambda x, y, *rest: with_class_weights(class_weight, x, by_output(model, y), *rest))
    if validation_data is not None:
        checks.check_data(validation_data, validation_steps)
    if validation_freq < 1:
        raise ValueError(f"`validation_freq` must be positive. Received: {validation_freq}")
    checks.check_and_build(model, data)
    local_callbacks = checks.local_callbacks(model, callbacks or [])
    training = Batches(model, data, steps_per_epoch, training=True)
    validation = None if validation_data is None else Batches(model, validation_data, validation_steps, False)
    hooks = _callback_list(model, local_callbacks, verbose, training, epochs=epochs, add_history=True)
    on_any_worker = workers.any_worker(model.distribute_strategy)

    def should_stop() -> bool:
        return on_any_worker(model.stop_training) if callbacks else False

    model.stop_training = False
    hooks.on_train_begin()
    if any(isinstance(each, keras.callbacks.BackupAndRestore) for each in local_callbacks):
        initial_epoch = keras_internals.restored_epoch(model) or initial_epoch
    validation_schedule = validation and (validation.per_epoch, validation_freq)
    _check_workers_agree(
        model, (initial_epoch, epochs, training.per_epoch, validation_schedule, not callbacks)
    )
    logs = None
    for epoch in range(initial_epoch, epochs):
        hooks.on_epoch_begin(epoch)
        logs = training.epoch(hooks.on_train_batch_begin, hooks.on_train_batch_end, should_stop)
        if validation is not None and (epoch + 1) % validation_freq == 0:
            logs = logs | {f"val_{name}": value for name, value in _test(validation, hooks).items()}
        hooks.on_epoch_end(epoch, logs)
        if should_stop():
            break
    model.optimizer.finalize_variable_values(model.trainable_weights)
    hooks.on_train_end(logs)
    return model.history


def evaluate(
    model: keras.Model, data: tf.data.Dataset, *, steps: int | None = None, verbose: int | str = "auto"
) -> dict[str, float]:
    """Returns the loss and metrics by name, as `model.evaluate` would on one device. See `fit`."""
    checks.check_data(data, steps)
    checks.check_and_build(model, data)
    batches = Batches(model, data, steps, training=False)
    _check_workers_agree(model, (batches.per_epoch,))
    return _test(batches, _callback_list(model, [], verbose, batches, epochs=1))


def _test(batches: Batches, hooks: keras.callbacks.CallbackList) -> dict[str, float]:
    hooks.on_test_begin()
    logs = batches.epoch(hooks.on_test_batch_begin, hooks.on_test_batch_end, lambda: False)
    scores = {name: value.numpy().tolist() for name, value in logs.items()}
    hooks.on_test_end(scores)
    return scores


def _callback_list(
    model: keras.Model, callbacks: list, verbose: int | str, batches: Batches, **options: int
) -> keras.callbacks.CallbackList:
    return keras.callbacks.CallbackList(
        callbacks, model=model, add_progbar=verbose != 0, verbose=verbose, steps=batches.per_epoch, **options
    )


def _check_workers_agree(model: keras.Model, settings: tuple) -> None:
    """The strategy copies the chief's initial values, but not what a worker loads afterwards."""
    strategy = model.distribute_strategy
    if not workers.has_several_workers(strategy):
        return
    if not workers.same_on_all_workers(strategy, repr((settings, model.steps_per_execution)).encode()):
        raise ValueError("The workers differ in their epochs, numbers of batches, validation or callbacks.")
    variables = [*model.weights, *(model.optimizer.variables if model.optimizer else [])]
    if not workers.same_on_all_workers(strategy, b"".join(each.numpy().tobytes() for each in variables)):
        raise ValueError("The workers' weights or optimizers differ. Load the same file on each.")
