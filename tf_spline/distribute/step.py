"""One step on all replicas, which adds up to Keras's step on the whole batch.

Each replica sums its shard's losses and divides by the whole batch's count, so the sum of the replicas'
gradients is the batch's gradient. The optimizer then runs outside the strategy, as on one device. Inside, it
would clip each shard's gradient by itself, and look for a float16 overflow in only one.

Metrics need not add up over shards, so the first replica updates them with the whole batch's outputs.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import tensorflow as tf

from tf_spline.data.labels import select_labelled
from tf_spline.distribute import checks, workers
from tf_spline.distribute.shards import ShardedBatch, Totals
from tf_spline.graph_model import GraphModel

_SEED_MIXER = 0x9E3779B1  # Odd, so that all replicas get different multiples of it modulo 2^31.
_STOCK_COMPUTE_METRICS = keras.Model.compute_metrics, GraphModel.compute_metrics


def step(model: keras.Model, batch: ShardedBatch, training: bool) -> None:
    """Updates the model's metrics, and if `training` its weights. Trace it outside any strategy's scope."""
    strategy, weights = model.distribute_strategy, model.trainable_weights

    def on_replica(replica: int, shard: tuple) -> tuple[tf.Tensor, list[tf.Tensor | None]]:
        inputs, labels, sample_weights = shard
        with _own_seeds(model, replica), tf.GradientTape() as tape:
            with tf.variable_creator_scope(checks.refuse_variable):
                outputs = model(inputs, training=training)
            loss = _share_of_loss(model, *select_labelled(labels, outputs, sample_weights), batch.totals)
            scaled = model.optimizer.scale_loss(loss) if training else loss
        # The first metric is the loss: a mean, to which every replica brings the same weight.
        model.metrics[0].update_state(loss * strategy.num_replicas_in_sync, batch.totals.labels)
        return outputs, _summed(tape.gradient(scaled, weights)) if training else []

    def arguments(context: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, tuple]:
        number = context.replica_id_in_sync_group
        return tf.constant(number, tf.int64), batch.shards[number]

    norms = [each for each in model._flatten_layers() if isinstance(each, keras.layers.BatchNormalization)]
    with _meanwhile(norms, "synchronized", strategy.num_replicas_in_sync > 1):
        replicas, shards = strategy.experimental_distribute_values_from_function(arguments)
        outputs, gradients = strategy.run(on_replica, (replicas, shards))
    if model._compile_metrics or type(model).compute_metrics not in _STOCK_COMPUTE_METRICS:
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


def _share_of_loss(
    model: keras.Model, labels: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor | None, totals: Totals
) -> tf.Tensor:
    [(_, compiled, factor, _)] = model._compile_loss._flat_losses
    values, mask = _unreduced(compiled, labels, outputs)
    weighted = _Given(reduction=None, dtype=compiled.dtype)
    loss = tf.reduce_sum(weighted(values, values, weights))
    if compiled.reduction != "sum":
        by_weight = compiled.reduction == "mean_with_sample_weight" and weights is not None
        if mask is not None:  # Only the loss knows which labels it ignores, so the replicas count them.
            counted = tf.reduce_sum(weighted(mask, mask, weights if by_weight else None))
            divisor = tf.distribute.get_replica_context().all_reduce("SUM", counted)
        else:
            divisor = totals.weight if by_weight else totals.labels * tf.reduce_prod(tf.shape(values)[1:])
        loss = tf.math.divide_no_nan(loss, tf.cast(divisor, loss.dtype))
    loss = tf.cast(loss, keras.config.floatx()) * (1 if factor is None else factor)

    penalties = [tf.cast(tf.reduce_sum(each), loss.dtype) for each in model.losses]
    if len(penalties) > sum(weight.regularizer is not None for weight in model.trainable_weights):
        raise ValueError(
            "A loss from `add_loss` or an `activity_regularizer` cannot be distributed, since it does not "
            "say whether it is a sum or a mean over the batch."
        )
    return loss + sum(penalties) / model.distribute_strategy.num_replicas_in_sync


def _unreduced(loss: keras.Loss, labels: tf.Tensor, outputs: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
    """Returns the loss for each example, and the mask that a loss with `ignore_class` puts on them."""
    call, mask = loss.call, None

    def noting_mask(*arguments: tf.Tensor) -> tf.Tensor:
        nonlocal mask
        values = call(*arguments)
        mask = getattr(values, "_keras_mask", None)
        return values

    with _meanwhile([loss], "reduction", None), _meanwhile([loss], "call", noting_mask):
        values = loss(labels, outputs)
    if values.shape.rank == 0:
        raise ValueError(
            f"The loss {loss.name} gives one number for a whole batch, which shards cannot add up to. "
            "It must give a value for each example."
        )
    message = f"The loss {loss.name} must give a row of values for each example."
    tf.debugging.assert_equal(tf.shape(values)[0], tf.shape(labels)[0], message)
    return values, mask


class _Given(keras.losses.Loss):
    """Applies sample weights by Keras's rules to values that are already computed."""

    def call(self, _: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        return values


def _summed(gradients: list) -> list[tf.Tensor | None]:
    present = [tf.convert_to_tensor(each) for each in gradients if each is not None]
    sums = iter(tf.distribute.get_replica_context().all_reduce("SUM", present))
    return [None if each is None else next(sums) for each in gradients]


@contextlib.contextmanager
def _own_seeds(model: keras.Model, replica: tf.Tensor) -> Iterator[None]:
    """Mirrored seeds would give every shard the same dropout. Replica 0 keeps one device's numbers."""
    states = {id(each): each for each in model.variables if each.name == "seed_generator_state"}.values()

    def flip() -> None:
        for state in states:
            key = tf.cast(replica * _SEED_MIXER % 2**31, state.dtype)
            state.assign(tf.bitwise.bitwise_xor(state.value, [key, 0]))

    flip()
    yield
    flip()


@contextlib.contextmanager
def _meanwhile(objects: list, name: str, value: object) -> Iterator[None]:
    """Sets an attribute for the step that is being traced, and leaves the model as it was."""
    before = [getattr(each, name) for each in objects]
    for each in objects:
        setattr(each, name, value)
    try:
        yield
    finally:
        for each, old in zip(objects, before, strict=True):
            setattr(each, name, old)
