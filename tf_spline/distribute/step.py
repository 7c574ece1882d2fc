"""One step on all replicas, which adds up to Keras's step on the whole batch.

Each replica sums its shard's losses and divides by the whole batch's count, so the sum of the replicas'
gradients is the batch's gradient. The optimizer then runs outside the strategy, as on one device. Inside, it
would clip each shard's gradient by itself, and look for a float16 overflow in only one.
"""

import contextlib
from collections.abc import Iterator

import keras
import tensorflow as tf

from tf_spline.distribute import checks
from tf_spline.distribute.shards import ShardedBatch, Totals

_SEED_MIXER = 0x9E3779B1  # Odd, so that all replicas get different multiples of it modulo 2^31.


def step(model: keras.Model, batch: ShardedBatch, training: bool) -> None:
    """Updates the model's metrics, and if `training` its weights. Trace it outside any strategy's scope."""
    strategy, weights = model.distribute_strategy, model.trainable_weights

    def on_replica(replica: int, shard: tuple) -> list[tf.Tensor | None]:
        inputs, labels, sample_weights = shard
        with _own_seeds(model, replica), tf.GradientTape() as tape:
            with tf.variable_creator_scope(checks.refuse_variable):
                outputs = model(inputs, training=training)
            loss = _share_of_loss(model, labels, outputs, sample_weights, batch.totals)
            scaled = model.optimizer.scale_loss(loss) if training else loss
        # The first metric is the loss: a mean, to which every replica brings the same weight.
        model.metrics[0].update_state(loss * strategy.num_replicas_in_sync, batch.totals.first_input)
        checks.check_metrics(model, labels, outputs)
        model.compute_metrics(inputs, labels, outputs, sample_weights)
        return _summed(tape.gradient(scaled, weights)) if training else []

    def arguments(context: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, tuple]:
        number = context.replica_id_in_sync_group
        return tf.constant(number, tf.int64), batch.shards[number]

    norms = [each for each in model._flatten_layers() if isinstance(each, keras.layers.BatchNormalization)]
    with _meanwhile(norms, "synchronized", strategy.num_replicas_in_sync > 1):
        results = strategy.run(on_replica, strategy.experimental_distribute_values_from_function(arguments))
    if training:
        model.optimizer.apply(strategy.experimental_local_results(results)[0], weights)


def _share_of_loss(
    model: keras.Model, labels: tf.Tensor, outputs: tf.Tensor, weights: tf.Tensor | None, totals: Totals
) -> tf.Tensor:
    [(_, compiled, factor, _)] = model._compile_loss._flat_losses
    with _meanwhile([compiled], "reduction", None):
        values = compiled(labels, outputs)
    checks.check_per_example(f"loss {compiled.name}", values)
    message = f"The loss {compiled.name} must give a row of values for each example."
    tf.debugging.assert_equal(tf.shape(values)[0], tf.shape(labels)[0], message)
    if weights is not None:
        values = _Given(reduction=None, dtype=compiled.dtype)(values, values, weights)
    loss = tf.reduce_sum(values)
    if compiled.reduction == "mean_with_sample_weight" and weights is not None:
        loss = tf.math.divide_no_nan(loss, tf.cast(totals.weight, loss.dtype))
    elif compiled.reduction != "sum":
        loss /= tf.cast(totals.labels * tf.reduce_prod(tf.shape(values)[1:]), loss.dtype)
    loss = tf.cast(loss, keras.config.floatx()) * (1 if factor is None else factor)

    penalties = [tf.cast(tf.reduce_sum(each), loss.dtype) for each in model.losses]
    if len(penalties) > sum(weight.regularizer is not None for weight in model.trainable_weights):
        raise ValueError(
            "A loss from `add_loss` or an `activity_regularizer` cannot be distributed, since it does not "
            "say whether it is a sum or a mean over the batch."
        )
    return loss + sum(penalties) / model.distribute_strategy.num_replicas_in_sync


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
