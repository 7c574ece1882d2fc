"""One data-parallel step, equivalent to Keras's step on the whole batch.

Each replica sums its shard's losses and divides by the whole batch's count, so the sum of the replicas'
gradients is the batch's gradient. The optimizer then runs outside the strategy, as on one device. Inside, it
would clip each shard's gradient by itself, and look for a float16 overflow in only one.

Not all metrics are additive over shards, so the first replica updates them with the whole batch's outputs.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_spline import keras_internals, task_scores
from tf_spline.data.labels import count_labels, select_labelled
from tf_spline.distribute import checks, workers
from tf_spline.distribute.shards import ShardedBatch
from tf_spline.graph_model import GraphModel
from tf_spline.keras_internals import CompiledLoss

_SEED_MULTIPLIER = 0x9E3779B1  # Odd, so that all replicas get different multiples of it modulo 2^31.
_STOCK_COMPUTE_METRICS = keras.Model.compute_metrics, GraphModel.compute_metrics


class _Totals(NamedTuple):
    """The normalisers of one output's loss, over a whole batch."""

    labels: tf.Tensor  # The number of labelled rows.
    weight: tf.Tensor | None  # The sum of their sample weights.


def step(model: keras.Model, batch: ShardedBatch, training: bool) -> None:
    """Updates the model's metrics, and if `training` its weights. Trace it outside any strategy's scope."""
    strategy, weights = model.distribute_strategy, model.trainable_weights
    seed_states = _seed_states(model)
    tasks = keras_internals.flat_losses(keras_internals.loss_container(model))
    totals = [_totals(*_of_task(model, task, *batch.whole[1:])) for task in tasks]
    count = count_labels(by_output(model, batch.whole[1]))

    def on_replica(replica: int, shard: tuple) -> tuple[tf.Tensor, list[tf.Tensor | None]]:
        inputs, labels, sample_weights = shard
        with _replica_seeds(seed_states, replica), tf.GradientTape() as tape:
            with tf.variable_creator_scope(checks.forbid_variable_creation):
                outputs = model(inputs, training=training)
            losses = [
                _replica_loss(task, *_of_task(model, task, labels, sample_weights), outputs, total)
                for task, total in zip(tasks, totals, strict=True)
            ]
            penalty = _penalty(model) / strategy.num_replicas_in_sync
            factors = (1 if task.weight is None else task.weight for task in tasks)
            loss = penalty + sum(each * factor for each, factor in zip(losses, factors, strict=True))
            scaled = model.optimizer.scale_loss(loss) if training else loss
        # The reported losses are means, in which all replicas have the same weight.
        reported = penalty if isinstance(model, GraphModel) and model._sums_task_means else loss
        model.metrics[0].update_state(reported * strategy.num_replicas_in_sync, count)
        task_means = keras_internals.loss_container(model).metrics  # Empty with a single output.
        for mean, value, total in zip(task_means, losses, totals, strict=False):
            mean.update_state(value * strategy.num_replicas_in_sync, total.labels)
        return outputs, _all_reduce(tape.gradient(scaled, weights)) if training else []

    def arguments(context: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, tuple]:
        number = context.replica_id_in_sync_group
        return tf.constant(number, tf.int64), batch.shards[number]

    norms = [
        each
        for each in keras_internals.all_layers(model)
        if isinstance(each, keras.layers.BatchNormalization)
    ]
    with _temporary_attribute(norms, "synchronized", strategy.num_replicas_in_sync > 1):
        replicas, shards = strategy.experimental_distribute_values_from_function(arguments)
        outputs, gradients = strategy.run(on_replica, (replicas, shards))
    if len(model.metrics) > 1 or type(model).compute_metrics not in _STOCK_COMPUTE_METRICS:
        outputs = tf.nest.map_structure(functools.partial(workers.concatenate, strategy), outputs)
        _update_metrics(model, batch.whole, outputs, replicas, count)
    if training:
        model.optimizer.apply(strategy.experimental_local_results(gradients)[0], weights)


def by_output(model: keras.Model, by_task: Any) -> Any:
    """Arranges a dict of labels or sample weights like the outputs of a `GraphModel`."""
    if not isinstance(model, GraphModel):
        return by_task
    return task_scores.match_outputs(by_task, model.output, model.output_names)


def _of_task(model: keras.Model, task: CompiledLoss, labels: Any, weights: Any) -> tuple[Any, Any]:
    labels, weights = (task_scores.at(task.path, by_output(model, each)) for each in (labels, weights))
    return labels, weights


def _totals(labels: Any, weights: tf.Tensor | None) -> _Totals:
    _, _, weights = select_labelled(labels, None, weights)
    weight = None if weights is None else tf.reduce_sum(tf.cast(weights, tf.float64))
    return _Totals(count_labels(labels), weight)


def _update_metrics(model: keras.Model, batch: tuple, outputs: Any, replicas: Any, count: tf.Tensor) -> None:
    inputs, labels, weights = batch

    def update() -> None:
        scored = labels, outputs, weights
        model.compute_metrics(inputs, *scored if isinstance(model, GraphModel) else select_labelled(*scored))

    def on_replica(replica: tf.Tensor) -> None:
        tf.cond((replica == 0) & (count > 0), update, lambda: None)

    model.distribute_strategy.run(on_replica, (replicas,))


def _replica_loss(task: CompiledLoss, labels: Any, weights: Any, outputs: Any, totals: _Totals) -> tf.Tensor:
    """One output's loss on one shard, scaled so that the sum over replicas is its loss on the batch."""
    labels, outputs, weights = select_labelled(labels, task_scores.at(task.path, outputs), weights)
    compiled = task.loss
    values, mask = _per_example_loss(compiled, labels, outputs)
    weighted = _PrecomputedLoss(reduction=None, dtype=compiled.dtype)
    loss = tf.reduce_sum(weighted(values, values, weights))
    if compiled.reduction != "sum":
        by_weight = compiled.reduction == "mean_with_sample_weight" and weights is not None
        if mask is not None:  # Only the loss knows which labels it ignores, so the replicas count them.
            counted = tf.reduce_sum(weighted(mask, mask, weights if by_weight else None))
            divisor = tf.distribute.get_replica_context().all_reduce("SUM", counted)
        else:
            divisor = totals.weight if by_weight else totals.labels * tf.reduce_prod(tf.shape(values)[1:])
        loss = tf.math.divide_no_nan(loss, tf.cast(divisor, loss.dtype))
    return tf.cast(loss, keras.config.floatx())


def _penalty(model: keras.Model) -> tf.Tensor:
    penalties = [tf.cast(tf.reduce_sum(each), keras.config.floatx()) for each in model.losses]
    if len(penalties) > sum(weight.regularizer is not None for weight in model.trainable_weights):
        raise ValueError(
            "A loss from `add_loss` or an `activity_regularizer` cannot be distributed, since it does not "
            "say whether it is a sum or a mean over the batch."
        )
    return sum(penalties, tf.zeros([], keras.config.floatx()))


def _per_example_loss(
    loss: keras.Loss, labels: tf.Tensor, outputs: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Returns the loss for each example, and the mask that a loss with `ignore_class` puts on them."""
    call, mask = loss.call, None

    def call_and_record_mask(*arguments: tf.Tensor) -> tf.Tensor:
        nonlocal mask
        values = call(*arguments)
        mask = _mask_of(values)
        return values

    with (
        _temporary_attribute([loss], "reduction", None),
        _temporary_attribute([loss], "call", call_and_record_mask),
    ):
        values = loss(labels, outputs)
    if values.shape.rank == 0:
        raise ValueError(
            f"The loss {loss.name} gives one number for a whole batch, which cannot be summed over shards. "
            "It must give a value for each example."
        )
    message = f"The loss {loss.name} must give a row of values for each example."
    tf.debugging.assert_equal(tf.shape(values)[0], tf.shape(labels)[0], message)
    return values, mask


def _mask_of(values: tf.Tensor) -> tf.Tensor | None:
    """The Keras mask of a tensor. Keras has no getter for it, but passes it to any layer."""
    masks = []

    def record(values: tf.Tensor, mask: tf.Tensor | None = None) -> tf.Tensor:
        masks.append(mask)
        return values

    keras.layers.Lambda(record, mask=lambda _, mask: mask, autocast=False, name="read_mask")(values)
    return masks[0]


class _PrecomputedLoss(keras.losses.Loss):
    """Applies sample weights by Keras's rules to values that are already computed."""

    def call(self, _: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return values


def _all_reduce(gradients: list) -> list[tf.Tensor | None]:
    present = [tf.convert_to_tensor(each) for each in gradients if each is not None]
    sums = iter(tf.distribute.get_replica_context().all_reduce("SUM", present))
    return [None if each is None else next(sums) for each in gradients]


def _seed_states(model: keras.Model) -> list[keras.Variable]:
    """The state of each `SeedGenerator` in the model, once each."""
    return list({id(each): each for each in model.variables if each.name == _seed_state_name()}.values())


@functools.cache
def _seed_state_name() -> str:
    with tf.init_scope():
        return keras.random.SeedGenerator(0).state.name


@contextlib.contextmanager
def _replica_seeds(states: list[keras.Variable], replica: tf.Tensor) -> Iterator[None]:
    """XORs a key per replica into the seeds, so that dropout differs between shards. Replica 0's key is 0."""

    def toggle() -> None:
        for state in states:
            key = tf.cast(replica * _SEED_MULTIPLIER % 2**31, state.dtype)
            state.assign(tf.bitwise.bitwise_xor(state.value, [key, 0]))

    toggle()
    yield
    toggle()


@contextlib.contextmanager
def _temporary_attribute(objects: list, name: str, value: object) -> Iterator[None]:
    """Sets an attribute of each object while a step is traced, and then restores it."""
    before = [getattr(each, name) for each in objects]
    for each in objects:
        setattr(each, name, value)
    try:
        yield
    finally:
        for each, old in zip(objects, before, strict=True):
            setattr(each, name, old)
