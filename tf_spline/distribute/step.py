"""One data-parallel step, equivalent to Keras's step on the whole batch.

Each replica sums its shard's losses and divides by the whole batch's count, so the sum of the replicas'
gradients is the batch's gradient. The optimizer then runs outside the strategy, as on one device. Inside, it
would clip each shard's gradient by itself, and look for a float16 overflow in only one.

Not all metrics are additive over shards, so the first replica updates them with the whole batch's outputs.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_spline import keras_internals
from tf_spline.data.labels import select_labelled
from tf_spline.distribute import checks, workers
from tf_spline.distribute.shards import ShardedBatch, Totals
from tf_spline.graph_model import GraphModel

_SEED_MULTIPLIER = 0x9E3779B1  # Odd, so that all replicas get different multiples of it modulo 2^31.
_STOCK_COMPUTE_METRICS = keras.Model.compute_metrics, GraphModel.compute_metrics


def step(model: keras.Model, batch: ShardedBatch, training: bool) -> None:
    """Updates the model's metrics, and if `training` its weights. Trace it outside any strategy's scope."""
    strategy, weights = model.distribute_strategy, model.trainable_weights
    seed_states = _seed_states(model)

    def on_replica(replica: int, shard: tuple) -> tuple[tf.Tensor, list[tf.Tensor | None]]:
        inputs, labels, sample_weights = shard
        with _replica_seeds(seed_states, replica), tf.GradientTape() as tape:
            with tf.variable_creator_scope(checks.forbid_variable_creation):
                outputs = model(inputs, training=training)
            loss = _replica_loss(model, *select_labelled(labels, outputs, sample_weights), batch.totals)
            scaled = model.optimizer.scale_loss(loss) if training else loss
        # The first metric is the loss: a mean, in which all replicas have the same weight.
        model.metrics[0].update_state(loss * strategy.num_replicas_in_sync, batch.totals.labels)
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
        _update_metrics(model, batch, workers.concatenate(strategy, outputs), replicas)
    if training:
        model.optimizer.apply(strategy.experimental_local_results(gradients)[0], weights)


def _update_metrics(model: keras.Model, batch: ShardedBatch, outputs: tf.Tensor, replicas: Any) -> None:
    inputs, labels, weights = batch.whole

    def update() -> None:
        model.compute_metrics(inputs, *select_labelled(labels, outputs, weights))

    def on_replica(replica: tf.Tensor) -> None:
        tf.cond((replica == 0) & (batch.totals.labels > 0), update, lambda: None)

    model.distribute_strategy.run(on_replica, (replicas,))


def _replica_loss(
    model: keras.Model, labels: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor | None, totals: Totals
) -> tf.Tensor:
    """The loss of one shard, scaled so that the sum over replicas is the batch's loss."""
    [(_, compiled, loss_weight, _)] = keras_internals.flat_losses(keras_internals.loss_container(model))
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
    loss = tf.cast(loss, keras.config.floatx()) * (1 if loss_weight is None else loss_weight)

    penalties = [tf.cast(tf.reduce_sum(each), loss.dtype) for each in model.losses]
    if len(penalties) > sum(weight.regularizer is not None for weight in model.trainable_weights):
        raise ValueError(
            "A loss from `add_loss` or an `activity_regularizer` cannot be distributed, since it does not "
            "say whether it is a sum or a mean over the batch."
        )
    return loss + sum(penalties) / model.distribute_strategy.num_replicas_in_sync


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
